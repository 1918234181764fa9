use super::*;

fn id(index: usize) -> WorkerId {
    WorkerId::from_index(index)
}

fn set_blocking(staff: &mut Staff, index: usize, is_blocking: bool) {
    staff.change_absence(id(index), |absence| absence.is_blocking = is_blocking);
}

fn resize(staff: &mut Staff, count: usize) {
    staff.hire(count);
    staff.set_count(count);
}

#[test]
fn each_blocked_worker_opens_one_vacancy_up_to_the_limit() {
    let mut staff = Staff::new(2, 1);
    assert_eq!(staff.call_spare(), None);
    (0..2).for_each(|index| set_blocking(&mut staff, index, true));
    let first = Spare {
        id: id(2),
        is_new: true,
    };
    assert_eq!(
        [staff.call_spare(), staff.call_spare()],
        [Some(first), None]
    );
}

#[test]
fn the_spare_of_a_crowded_pool_rests_and_is_the_next_to_be_called() {
    let mut staff = Staff::new(1, 9);
    set_blocking(&mut staff, 0, true);
    staff.call_spare();
    assert!(!staff.notices().must_report());
    set_blocking(&mut staff, 0, false);
    assert!(staff.notices().must_report());
    assert_eq!(staff.report(id(1), 0), (Duty::Rest, false));
    assert!(!staff.notices().must_report());

    set_blocking(&mut staff, 0, true);
    assert_eq!(staff.call_spare().map(|it| it.is_new), Some(false));
    assert_eq!(staff.settle(0), [Roused::FromRest(id(1))]);
}

#[test]
fn a_queue_has_one_keeper_and_returns_to_its_owner_only_between_tasks() {
    let mut staff = Staff::new(2, 0);
    resize(&mut staff, 1);
    assert!(!staff.call_visitor(id(1)));
    assert_eq!(staff.report(id(1), 0), (Duty::Leave, false));
    assert!(staff.depart(id(1)) && staff.call_visitor(id(1)));
    assert_eq!(staff.begin_visit(id(0), Duty::Work), Some(id(1)));

    resize(&mut staff, 2);
    assert_eq!(staff.report(id(1), 0), (Duty::Work, false));
    assert!(!staff.end_visit(id(1), false));
    assert!(!staff.keeps(id(0), id(1)) && !staff.keeps(id(1), id(1)));
    assert_eq!(staff.report(id(1), 0), (Duty::Work, true));
    assert!(staff.notices() == Notices::default());
}

#[test]
fn a_hired_thread_waits_for_the_verdict_on_its_resize() {
    let mut staff = Staff::new(1, 0);
    assert_eq!(staff.hire(2), [id(1)]);
    assert_eq!(staff.arrive(id(1)), None);
    staff.dismiss_hired();
    assert_eq!(staff.arrive(id(1)), Some(false));
    resize(&mut staff, 2);
    assert_eq!(staff.arrive(id(1)), Some(true));
}
