//! From one row's readings to its figures and ratios.

use std::collections::BTreeMap;

use crate::contenders::Contender;
use crate::cores::Distance;
use crate::figures::quantile;

/// A line of the table.
#[derive(Clone)]
pub struct Row {
    pub title: String,
    pub unit: &'static str,
    quantile: f64,
    has_ratio: bool,
}

impl Row {
    /// The median of a cost, so that lower is better.
    pub fn new(title: impl Into<String>, unit: &'static str) -> Self {
        Self {
            title: title.into(),
            unit,
            quantile: 0.5,
            has_ratio: true,
        }
    }

    pub fn quantile(self, quantile: f64) -> Self {
        Self { quantile, ..self }
    }

    /// For a figure that is not a cost, or that can be zero.
    pub fn without_ratio(self) -> Self {
        let has_ratio = false;
        Self { has_ratio, ..self }
    }
}

/// The distance of the cores, or `None` where it is not measured.
pub type Case = Option<Distance>;

#[derive(Clone)]
pub struct Reading {
    pub value: f64,
    /// Before and after the turn. If they differ, the reading counts for neither case.
    pub distances: [Case; 2],
}

#[derive(Clone)]
pub struct Standings {
    pub row: Row,
    by_entrant: BTreeMap<usize, (Contender, Vec<Reading>)>,
}

impl Standings {
    pub fn new(row: Row) -> Self {
        let by_entrant = BTreeMap::new();
        Self { row, by_entrant }
    }

    pub fn add(&mut self, entrant: usize, who: Contender, new: impl Iterator<Item = Reading>) {
        let entry = self.by_entrant.entry(entrant);
        entry.or_insert((who, Vec::new())).1.extend(new);
    }

    fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.by_entrant.values().flat_map(|(_, readings)| readings)
    }

    /// Near and far, or the one case of a row that does not tell them apart.
    pub fn cases(&self) -> &'static [Case] {
        if self.readings().any(|it| it.distances[0].is_some()) {
            &[Some(Distance::Near), Some(Distance::Far)]
        } else {
            &[None]
        }
    }

    /// The figure of the contender's best entrant, if all of its entrants had a turn in this case.
    pub fn figure(&self, contender: Contender, case: Case) -> Option<f64> {
        let figure = |(_, readings): &(_, Vec<Reading>)| {
            let in_case = readings.iter().filter(|it| it.distances == [case; 2]);
            let values = Vec::from_iter(in_case.map(|it| it.value));
            (!values.is_empty()).then(|| quantile(&values, self.row.quantile))
        };
        let entrants = self.by_entrant.values().filter(|it| it.0 == contender);
        let figures: Option<Vec<_>> = entrants.map(figure).collect();
        figures?.into_iter().reduce(f64::min)
    }

    /// Every peer that has a reading, the best first.
    pub fn peers(&self) -> Vec<Contender> {
        let overall = |(peer, readings): &(Contender, Vec<Reading>)| {
            let values = Vec::from_iter(readings.iter().map(|it| it.value));
            (*peer != Contender::Millpond && !values.is_empty())
                .then(|| (*peer, quantile(&values, self.row.quantile)))
        };
        let mut ranked = Vec::from_iter(self.by_entrant.values().filter_map(overall));
        ranked.sort_by(|a, b| a.1.total_cmp(&b.1));
        let mut peers = Vec::new();
        for (peer, _) in ranked {
            if !peers.contains(&peer) {
                peers.push(peer);
            }
        }
        peers
    }

    /// The fastest peer, and its figure over Millpond's. There is none if any peer missed this case,
    /// since that one might have been the fastest.
    pub fn ratio(&self, case: Case) -> Option<(Contender, f64)> {
        let ours = self.figure(Contender::Millpond, case)?;
        let ratio = |peer| Some((peer, self.figure(peer, case)? / ours));
        let ratios: Option<Vec<_>> = self.peers().into_iter().map(ratio).collect();
        let least = ratios?.into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        least.filter(|_| self.row.has_ratio)
    }
}
