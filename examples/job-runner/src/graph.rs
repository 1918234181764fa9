//! Searching what steps wait for. `needs[n]` lists what step `n` needs. Nothing recurses, since a
//! chain may be of any length.

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    OnPath,
    Cleared,
}

/// Some cycle, in which each step needs the next and the last needs the first.
pub(crate) fn find_cycle(needs: &[Vec<usize>]) -> Option<Vec<usize>> {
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

/// Whether step `from` waits for step `to`, directly or not.
pub(crate) fn leads(needs: &[Vec<usize>], from: usize, to: usize) -> bool {
    let (mut seen, mut unvisited) = (vec![false; needs.len()], vec![from]);
    while let Some(step) = unvisited.pop() {
        for &need in &needs[step] {
            if need == to {
                return true;
            }
            if !std::mem::replace(&mut seen[need], true) {
                unvisited.push(need);
            }
        }
    }
    false
}
