//! Finding steps that wait for each other.

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    OnPath,
    Cleared,
}

/// Some cycle, in which each step needs the next and the last needs the first. `needs[n]` lists what
/// step `n` needs. It does not recurse, since a chain may be of any length.
pub(crate) fn find(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut marks = vec![Mark::Unseen; needs.len()];
    for root in 0..needs.len() {
        let mut path = vec![(root, needs[root].iter())];
        while let Some((step, unvisited)) = path.last_mut() {
            marks[*step] = Mark::OnPath;
            match unvisited.find(|&&need| marks[need] != Mark::Cleared) {
                Some(&need) if marks[need] == Mark::OnPath => {
                    let steps = path.iter().map(|&(step, _)| step);
                    return Some(steps.skip_while(|&step| step != need).collect());
                }
                Some(&need) => path.push((need, needs[need].iter())),
                None => {
                    marks[*step] = Mark::Cleared;
                    path.pop();
                }
            }
        }
    }
    None
}
