//! Options: limits, cancellation, progress and repeatability.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use graph_scheduler::{
    CancelToken, Graph, Objective, Options, Phase, StopReason, TieBreaker, schedule,
};

use super::{byte_steps, for_peak, random_graph};

#[test]
fn an_empty_graph_gives_an_empty_order() {
    for options in [Options::default().with_bound(true), for_peak()] {
        let found = schedule(&Graph::new(), &options).unwrap();
        assert_eq!(found.order(), []);
        assert_eq!((found.peak_bytes(), found.peak_lower_bound()), (0, Some(0)));
    }
}

#[test]
fn choices_parse_in_any_letter_case() {
    assert_eq!("FiFo".parse(), Ok(TieBreaker::Fifo));
    assert_eq!("PEAK".parse(), Ok(Objective::Peak));
    assert_eq!(
        "lifo".parse::<TieBreaker>().unwrap_err().to_string(),
        "\"lifo\" is not a known tie-breaker; use one of: fifo, greedy, random"
    );
}

#[test]
fn options_are_equal_when_they_give_the_same_result() {
    let plain = Options::default();
    let watched = plain.clone().with_threads(3).with_progress(|_| {});
    let hasher = RandomState::new();
    assert_eq!(plain, watched);
    assert_eq!(hasher.hash_one(&plain), hasher.hash_one(&watched));
    assert_ne!(plain, watched.with_seed(2));
}

#[test]
fn each_swap_that_is_allowed_lowers_the_cost() {
    let graph = random_graph(200, 20);
    let costs = [0, 1, 20].map(|limit| {
        let found = schedule(&graph, &Options::default().with_swap_limit(limit)).unwrap();
        assert_eq!(
            (found.swaps(), found.stop_reason()),
            (limit, StopReason::SwapLimit)
        );
        byte_steps(&found)
    });
    assert!(costs[0] > costs[1] && costs[1] > costs[2], "{costs:?}");
    let for_peak = schedule(&graph, &for_peak().with_swap_limit(5)).unwrap();
    assert_eq!(for_peak.swaps(), 5);
}

#[test]
fn the_seed_steers_the_search() {
    let graph = random_graph(100, 20);
    let order = |seed| {
        let options = Options::default()
            .with_tie_breaker(TieBreaker::Random)
            .with_seed(seed);
        schedule(&graph, &options).unwrap().into_order()
    };
    assert_eq!(order(1), order(1));
    assert!((1..5).map(order).collect::<HashSet<_>>().len() > 1);
}

#[test]
fn no_time_still_gives_an_order_and_a_bound() {
    let found = schedule(
        &random_graph(200, 20),
        &for_peak().with_time_limit(Duration::ZERO),
    )
    .unwrap();
    assert_eq!(
        (found.swaps(), found.stop_reason()),
        (0, StopReason::TimeLimit)
    );
    assert!((1..=found.peak_bytes()).contains(&found.peak_lower_bound().unwrap()));
}

#[test]
fn the_progress_callback_can_cancel() {
    let token = CancelToken::new();
    let swaps_at_cancel = Arc::new(Mutex::new(None));
    let seen = Arc::clone(&swaps_at_cancel);
    let options = Options::default()
        .with_cancel_token(token.clone())
        .with_progress(move |progress| {
            if progress.phase == Phase::Sum && progress.swaps > 0 {
                seen.lock().unwrap().get_or_insert(progress.swaps);
                token.cancel();
            }
        });
    let found = schedule(&random_graph(200, 20), &options).unwrap();
    assert_eq!(found.stop_reason(), StopReason::Cancelled);
    assert_eq!(Some(found.swaps()), *swaps_at_cancel.lock().unwrap());
}

#[test]
fn threads_do_not_change_the_order() {
    // Large enough to be searched in windows.
    let graph = random_graph(13_000, 12);
    let run = |options: Options| schedule(&graph, &options).unwrap();
    let [one, three] = [1, 3].map(|threads| {
        run(Options::default()
            .with_swap_limit(20_000)
            .with_threads(threads))
    });
    assert_eq!(one.order(), three.order());
    assert!(byte_steps(&one) < byte_steps(&run(Options::default().with_swap_limit(0))));
}
