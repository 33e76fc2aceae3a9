//! The limits of a search, and the work that it has done.
//!
//! Effort is counted in work units of a few nanoseconds each, never in time, so that the result
//! does not depend on the machine.

use std::time::{Duration, Instant};

use crate::options::{Options, Phase, Progress};
use crate::schedule::StopReason;

/// The work between two looks at the clock and the cancel token.
const POLL_INTERVAL: u64 = 1 << 15;

pub(crate) struct Budget<'a> {
    options: &'a Options,
    start: Instant,
    swap_limit: u64,
    swaps: u64,
    work: u64,
    next_poll: u64,
    interruption: Option<StopReason>,
    /// Whether a share has used up its swaps.
    share_ran_out: bool,
    /// Only the budget of the calling thread reports progress.
    reports: bool,
}

impl<'a> Budget<'a> {
    pub(crate) fn new(options: &'a Options) -> Self {
        Self {
            options,
            start: Instant::now(),
            swap_limit: options.swap_limit.unwrap_or(u64::MAX),
            swaps: 0,
            work: 0,
            next_poll: 0,
            interruption: None,
            share_ran_out: false,
            reports: true,
        }
    }

    pub(crate) fn options(&self) -> &'a Options {
        self.options
    }

    /// The budget for part `index` of `parts` independent ones. Swaps are shared out in advance,
    /// so that the order in which threads take the parts does not matter.
    pub(crate) fn share(&self, index: usize, parts: usize) -> Self {
        let (left, parts) = (self.swap_limit - self.swaps, parts as u64);
        Self {
            swap_limit: left / parts + u64::from((index as u64) < left % parts),
            swaps: 0,
            work: 0,
            next_poll: 0,
            reports: false,
            ..*self
        }
    }

    /// Takes over what a [`share`](Self::share) has spent.
    pub(crate) fn merge(&mut self, share: &Self) {
        self.swaps += share.swaps;
        self.work += share.work;
        self.share_ran_out |= share.swaps >= share.swap_limit;
        self.interruption = self.interruption.or(share.interruption);
    }

    pub(crate) fn spend(&mut self, work: usize) {
        self.work += work as u64;
    }

    pub(crate) fn count_swap(&mut self) {
        self.swaps += 1;
    }

    pub(crate) fn work(&self) -> u64 {
        self.work
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn swaps(&self) -> u64 {
        self.swaps
    }

    /// Whether the time is up or the search is cancelled.
    pub(crate) fn is_interrupted(&mut self) -> bool {
        if self.work >= self.next_poll && self.interruption.is_none() {
            self.next_poll = self.work + POLL_INTERVAL;
            let Options {
                cancel_token,
                time_limit,
                ..
            } = self.options;
            if cancel_token
                .as_ref()
                .is_some_and(|token| token.is_cancelled())
            {
                self.interruption = Some(StopReason::Cancelled);
            } else if time_limit.is_some_and(|limit| self.start.elapsed() >= limit) {
                self.interruption = Some(StopReason::TimeLimit);
            }
        }
        self.interruption.is_some()
    }

    /// Whether another move may be made.
    pub(crate) fn allows_moves(&mut self) -> bool {
        !self.is_interrupted() && self.swaps < self.swap_limit
    }

    pub(crate) fn stop_reason(&self) -> StopReason {
        match self.interruption {
            Some(reason) => reason,
            None if self.share_ran_out || self.swaps >= self.swap_limit => StopReason::SwapLimit,
            None => StopReason::Finished,
        }
    }

    pub(crate) fn report(&mut self, phase: Phase) {
        if let Some(callback) = self.options.progress.as_ref().filter(|_| self.reports) {
            let (swaps, elapsed) = (self.swaps, self.elapsed());
            callback.0(&Progress {
                phase,
                swaps,
                elapsed,
            });
            // The callback may have cancelled the search.
            self.next_poll = 0;
        }
    }
}
