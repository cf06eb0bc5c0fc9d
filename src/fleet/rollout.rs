//! The sizes that a Fleet's sets should have next.
//!
//! A set never removes a pinned server, and in a rollout it removes available ones last. So its size says how many
//! available servers it will keep, whether or not it has acted yet.

use std::sync::Arc;

use crate::api::{Amount, GameServer};

/// A set as the rollout sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    /// Its `spec.replicas`.
    pub size: i32,
    /// Its servers that are not being deleted. The counts below are among these.
    pub present: i32,
    /// Allocated, Reserved or under maintenance.
    pub pinned: i32,
    /// Ready for an allocation.
    pub available: i32,
    /// Whether any server is in service.
    pub works: bool,
    /// Whether one has stayed so for long enough, and few have failed.
    pub is_proven: bool,
}

impl Standing {
    pub fn of(size: i32, servers: &[Arc<GameServer>]) -> Self {
        let mut standing = Self { size, ..Default::default() };
        for server in servers {
            standing.present += 1;
            standing.pinned += i32::from(server.is_pinned());
            standing.available += i32::from(server.is_free());
            standing.works |= server.availability().is_in_service();
        }
        standing
    }

    /// Whether an old set has nothing left that a rollout could take.
    pub fn is_retired(&self) -> bool {
        self.size == 0 && self.present == self.pinned
    }

    /// The places that pinned servers do not hold.
    fn places(&self) -> i32 {
        (self.size - self.pinned).max(0)
    }
}

pub struct Rollout<'a> {
    pub replicas: i32,
    /// maxSurge and maxUnavailable, or `None` for Recreate.
    pub bounds: Option<(Amount, Amount)>,
    pub active: Standing,
    /// Whether new servers may be waiting for the room that old ones take up.
    pub lacks_room: bool,
    /// Whether the new template fails, or is overdue in proving itself.
    pub is_stalled: bool,
    /// Newest first.
    pub old: &'a [Standing],
}

#[derive(Debug, PartialEq)]
pub struct Sizes {
    pub active: i32,
    pub old: Vec<i32>,
}

impl Rollout<'_> {
    pub fn step(&self) -> Sizes {
        let goal = (self.replicas - self.old.iter().map(|set| set.pinned).sum::<i32>()).max(0);
        let active = Standing { size: self.active.size.min(goal), ..self.active };
        let dependable = if active.is_proven { active.available.min(active.places()) } else { 0 };
        let old = self.size_old(self.least_available(goal) - dependable);

        let room_beside = |held: fn(&Standing) -> i32| {
            let taken: i32 = self.old.iter().zip(&old).map(|(set, size)| held(set).max(*size)).sum();
            self.replicas + self.surge() - taken
        };
        // It grows only into room that is free now, and shrinks only if the room will never be.
        let size = room_beside(|set| set.present).max(active.size.min(room_beside(|set| set.pinned)));
        Sizes { active: size.clamp(0, goal), old }
    }

    fn surge(&self) -> i32 {
        match self.bounds {
            Some((Amount::Count(count), _)) => count.min(self.replicas),
            Some((Amount::Percent(percent), _)) => (self.replicas * percent + 99) / 100,
            None => 0,
        }
    }

    /// How many servers must stay available.
    fn least_available(&self, goal: i32) -> i32 {
        let waiting = (goal - self.active.pinned).max(0);
        let spared = match self.bounds {
            Some((_, Amount::Count(count))) => count,
            Some((_, Amount::Percent(percent))) => waiting * percent / 100,
            None => return 0,
        };
        match (self.lacks_room, self.active.is_proven) {
            (true, _) => waiting - spared.max(1),
            (false, true) => waiting - spared,
            // Nothing is given up for a template that may never work.
            (false, false) => waiting,
        }
    }

    /// The old sets keep `needed` places between them: those with an available server, then those that may get one.
    fn size_old(&self, mut needed: i32) -> Vec<i32> {
        let mut take = |places: i32| {
            let taken = places.min(needed).max(0);
            needed -= taken;
            taken
        };
        let mut kept: Vec<_> = self.old.iter().map(|set| take(set.available.min(set.places()))).collect();
        let last_good =
            (0..self.old.len()).rev().max_by_key(|index| (self.old[*index].is_proven, self.old[*index].works));
        let last_good =
            last_good.filter(|index| self.is_stalled && (self.old[*index].is_proven || self.old[*index].works));
        for (set, kept) in self.old.iter().zip(&mut kept).filter(|(set, _)| set.works) {
            *kept += take(set.places() - *kept);
        }
        // It meets the demand that the new template cannot.
        let added = last_good.map_or(0, |_| take(i32::MAX));
        // A release that mends a broken one need not wait to take its places.
        for (set, kept) in self.old.iter().zip(&mut kept).filter(|(set, _)| !set.works && !self.active.works) {
            *kept += take(set.places() - *kept);
        }
        // While servers are short, an old set refills the places of its matches as they end.
        let size = |(index, (set, kept)): (usize, (&Standing, i32))| match last_good {
            Some(good) if good == index && added > 0 => set.pinned + kept + added,
            _ if kept > 0 || needed > 0 => set.size.min(set.pinned + kept),
            _ => 0,
        };
        self.old.iter().zip(kept).enumerate().map(size).collect()
    }
}

#[cfg(test)]
mod tests;
