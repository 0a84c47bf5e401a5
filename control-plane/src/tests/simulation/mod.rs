//! The real scheduler, store and agent ledger in a world that a seed decides: what is lost, repeated
//! and late, and who crashes, freezes or reboots. Promises 1 to 5 are checked after every step.
//!
//! Played here, and so left to `tests/chaos`: HTTP, the writer's loop, plugins, supervisors and logs.

mod dice;
#[path = "../../../../agent/src/attempt/fate.rs"]
mod fate;
mod host;
#[allow(dead_code, reason = "only the agent reports progress")]
#[path = "../../../../agent/src/sync/ledger.rs"]
mod ledger;
mod promises;
mod servers;
mod stage;
mod world;

use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::stage::Stage;
use self::world::World;

const REPLAY: &str = "MILLRACE_SIMULATION_SEED";

/// A guard to do without, to show that the simulation would notice.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sabotage {
    EpochCheck,
    /// Only turns that write something are fenced.
    ConfirmingTheLead,
    StartGuard,
}

thread_local! {
    static SABOTAGE: Cell<Option<Sabotage>> = const { Cell::new(None) };
}

impl Sabotage {
    pub fn is_on(self) -> bool {
        SABOTAGE.get() == Some(self)
    }
}

/// Plays each seed, and gives `seen` its story. Stops at the first that fails.
fn play(seeds: impl Iterator<Item = u64>, mut seen: impl FnMut(Vec<String>)) -> Result<(), String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let mut stage = runtime.block_on(Stage::new());
    for seed in seeds {
        let mut story = Vec::new();
        let played = catch_unwind(AssertUnwindSafe(|| {
            runtime.block_on(async { World::new(&mut stage, seed, &mut story).await.play().await })
        }));
        seen(story);
        played.map_err(|panic| {
            let text = panic.downcast_ref::<&str>().copied();
            let text = text.or(panic.downcast_ref::<String>().map(String::as_str));
            format!(
                "seed {seed}: {}\nTo see its every step:\n  {REPLAY}={seed} cargo test \
                 -p millrace-control-plane --lib simulation::hundreds -- --nocapture",
                text.unwrap_or_default()
            )
        })?;
    }
    Ok(())
}

fn play_on_every_core(seeds: Range<u64>) {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for core in 0..cores {
            let share = seeds.clone().skip(core).step_by(cores);
            scope.spawn(|| play(share, drop).unwrap_or_else(|failure| panic!("{failure}")));
        }
    });
}

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

#[test]
fn hundreds_of_seeds_keep_the_promises() {
    match number(REPLAY) {
        Some(seed) => play(seed..seed + 1, |story| println!("{}", story.join("\n"))).unwrap(),
        None => play_on_every_core(0..200),
    }
}

#[test]
#[ignore = "needs about a minute"]
fn thousands_of_seeds_keep_the_promises() {
    play_on_every_core(0..number("MILLRACE_SIMULATION_SEEDS").unwrap_or(2000));
}

#[test]
fn a_seed_tells_the_same_story_whatever_was_played_before() {
    let (mut forwards, mut backwards) = (Vec::new(), Vec::new());
    play(0..10, |story| forwards.push(story)).unwrap();
    play((0..10).rev(), |story| backwards.insert(0, story)).unwrap();
    assert_eq!(forwards, backwards);
    assert_ne!(forwards[0], forwards[1]);
}

#[track_caller]
fn assert_is_caught(sabotage: Sabotage) {
    SABOTAGE.set(Some(sabotage));
    let played = play(0..2000, drop);
    SABOTAGE.set(None);
    let failure = played.expect_err("no seed noticed");
    println!("without {sabotage:?}, {failure}");
    assert!(failure.contains("promise"), "{failure}");
}

#[test]
fn the_removal_of_the_epoch_check_is_caught() {
    assert_is_caught(Sabotage::EpochCheck);
}

#[test]
fn a_deposed_leader_that_answers_without_a_commit_is_caught() {
    assert_is_caught(Sabotage::ConfirmingTheLead);
}

#[test]
fn the_removal_of_the_guard_against_a_second_start_is_caught() {
    assert_is_caught(Sabotage::StartGuard);
}
