//! What the header may hold, and how a name is written back.

use hyper::body::Bytes;
use hyper::{Request, StatusCode, header};
use millpond_http_service::{MAX_NAME_BYTES, TENANT_HEADER};

use crate::harness::{OK, of_tenant, start};

#[tokio::test]
async fn a_tenant_that_is_not_listed_is_served_and_adds_no_series() {
    let (_service, client) = start("").await;
    let nameless = client.checked(Request::post("/batch"), "x".into());
    assert_eq!(nameless.await, OK);
    assert_eq!(client.compress("/batch", "a").await, OK);
    assert!(!client.metrics().await.body().contains("group="));
}

#[tokio::test]
async fn a_bad_name_gets_400_and_never_reaches_the_pool() {
    let (service, client) = start("").await;
    let cases: [(&[&[u8]], &str); 8] = [
        (&[b""], "is empty"),
        (&[b"  "], "is empty"),
        (&[&[b'x'; MAX_NAME_BYTES + 1]], "is too long"),
        (&[&[b'x'; 60_000]], "is too long"),
        (&[b"caf\xe9"], "is not UTF-8"),
        (&[b"a\tb"], "holds a control character"),
        (&["\u{9b}31m".as_bytes()], "holds a control character"),
        (&[b"a", b"b"], "is given twice"),
    ];
    for (values, fault) in cases {
        let mut request = Request::post("/batch");
        for value in values {
            request = request.header(TENANT_HEADER, *value);
        }
        let response = client.send(request, Bytes::new()).await;
        assert_eq!(response.status(), StatusCode::BAD_REQUEST, "{fault}");
        assert_eq!(response.body(), &format!("the tenant's name {fault}\n"));
    }
    assert_eq!(service.pool.metrics().submitted, 0);
}

#[tokio::test]
async fn a_name_stays_text_in_the_metrics() {
    let longest = "é".repeat(MAX_NAME_BYTES / 2);
    let names = [
        (r#"a"} 9 #"#, r#"a\"} 9 #"#),
        (r"a\", r"a\\"),
        (r"a\n", r"a\\n"),
        ("<b>Mill</b>", "<b>Mill</b>"),
        ("<b>mill</b>", "<b>mill</b>"),
        (&longest, &longest),
    ];
    let tables = names.map(|(name, _)| format!("[tenants.'{name}']\n"));
    let (_service, client) = start(&tables.concat()).await;
    for (name, label) in names {
        assert_eq!(client.compress("/batch", name).await, OK);
        let submitted = of_tenant("submitted_total", label);
        assert_eq!(client.read(&submitted).await, Some(1), "{name}");
    }
    let page = client.metrics().await;
    let headers = page.headers();
    let content_type = headers[header::CONTENT_TYPE].to_str().unwrap();
    assert!(content_type.starts_with("application/openmetrics-text;"));
    assert_eq!(page.body().find("# EOF\n"), Some(page.body().len() - 6));
    assert_eq!(headers[header::X_CONTENT_TYPE_OPTIONS], "nosniff");
}
