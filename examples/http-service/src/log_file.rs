//! The files that `/logs` appends to.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Two calls for one log must not overlap. Gzip members that are laid end to end read as one file.
pub(crate) fn append(root: &Path, tenant: &str, log: &str, member: &[u8]) -> io::Result<()> {
    let folder = root.join(format!("tenant-{}", escaped(tenant)));
    fs::create_dir_all(&folder)?;
    let path = folder.join(format!("log-{}.gz", escaped(log)));
    let mut file = File::options().create(true).append(true).open(path)?;
    let length = file.metadata()?.len();
    let written = file.write_all(member).and_then(|()| file.sync_data());
    // Half a member would make all the later ones unreadable.
    written.inspect_err(|_| _ = file.set_len(length))
}

/// No name can leave its folder, or share a file with another where letter case is ignored.
fn escaped(name: &str) -> String {
    let escape = |byte| match byte {
        b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}
