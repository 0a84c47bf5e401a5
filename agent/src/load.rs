//! How loaded the host is, and whether that is too much to take work. It is read on a timer and
//! never for a job. What cannot be read counts as no load.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use millrace_protocol::offer::Load;

use crate::Config;

pub const READ_EVERY: Duration = Duration::from_secs(2);
const LARGEST_DEFAULT_RESERVE: u64 = 1 << 30;

/// What the two versions of control groups call the same things.
struct MemoryFiles {
    limit: &'static str,
    used: &'static str,
    caches: [&'static str; 2],
}

const MEMORY_FILES: [MemoryFiles; 2] = [
    MemoryFiles {
        limit: "memory.max",
        used: "memory.current",
        caches: ["active_file", "inactive_file"],
    },
    MemoryFiles {
        limit: "memory.limit_in_bytes",
        used: "memory.usage_in_bytes",
        caches: ["total_active_file", "total_inactive_file"],
    },
];

pub struct Gauge {
    root: PathBuf,
    /// The agent's control groups and all above them, as a limit on any of them binds it.
    groups: Vec<PathBuf>,
    began: Instant,
    clocks: Vec<Option<CpuClock>>,
}

/// CPU time used and CPU time on offer since some fixed moment, in one unit.
#[derive(Clone, Copy)]
struct CpuClock {
    used: f64,
    offered: f64,
}

impl Gauge {
    /// `root` holds `proc` and `sys`.
    pub fn new(root: &Path) -> Self {
        let mut groups = Vec::new();
        for line in read(root, "proc/self/cgroup").lines() {
            let mut fields = line.splitn(3, ':').skip(1);
            let (Some(controllers), Some(path)) = (fields.next(), fields.next()) else { continue };
            if controllers.split(',').any(|name| ["", "memory", "cpu"].contains(&name)) {
                let mount = root.join("sys/fs/cgroup").join(controllers);
                let above = Path::new(path.trim_start_matches('/')).ancestors();
                groups.extend(above.map(|path| mount.join(path)).filter(|group| group.is_dir()));
            }
        }
        Self { root: root.into(), groups, began: Instant::now(), clocks: Vec::new() }
    }

    pub fn read(&mut self, now: Instant) -> Load {
        let bounds = self.groups.iter().filter_map(|group| group_memory(group));
        let bounds = bounds.chain(host_memory(&self.root));
        let (memory, free_memory) =
            bounds.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))).unwrap_or_default();

        let elapsed = now.saturating_duration_since(self.began);
        let clocks = self.groups.iter().map(|group| group_cpu(group, elapsed));
        let clocks: Vec<_> = clocks.chain([host_cpu(&self.root)]).collect();
        let shares = self.clocks.iter().zip(&clocks).filter_map(|(before, after)| {
            let (before, after) = before.zip(*after)?;
            let offered = after.offered - before.offered;
            (offered > 0.0).then(|| (after.used - before.used) / offered)
        });
        let cpu_percent = (shares.fold(0.0, f64::max).min(1.0) * 100.0).round() as u8;
        self.clocks = clocks;
        Load { memory, free_memory, cpu_percent }
    }
}

/// Why the agent should take no work. A busy CPU only slows jobs, so by default it is no reason.
pub fn pressure(load: Load, config: &Config) -> Option<String> {
    let reserve = config.memory_reserve.unwrap_or(LARGEST_DEFAULT_RESERVE.min(load.memory / 20));
    if load.memory > 0 && load.free_memory < reserve {
        return Some(format!("less than {} MiB of memory is free", reserve >> 20));
    }
    let most = config.max_cpu_percent.filter(|most| load.cpu_percent > *most)?;
    Some(format!("the CPU is more than {most}% busy"))
}

fn read(folder: &Path, file: &str) -> String {
    std::fs::read_to_string(folder.join(file)).unwrap_or_default()
}

fn number(folder: &Path, file: &str) -> Option<u64> {
    read(folder, file).trim().parse().ok()
}

/// The number on the line that starts with `key`.
fn field(text: &str, key: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| (words.next()? == key).then(|| words.next()?.parse().ok())?)
}

/// The total and what is free, as also from [`group_memory`].
fn host_memory(root: &Path) -> Option<(u64, u64)> {
    let text = read(root, "proc/meminfo");
    Some((field(&text, "MemTotal:")? << 10, field(&text, "MemAvailable:")? << 10))
}

fn group_memory(group: &Path) -> Option<(u64, u64)> {
    MEMORY_FILES.iter().find_map(|files| {
        let (limit, used) = (number(group, files.limit)?, number(group, files.used)?);
        let stat = read(group, "memory.stat");
        let cached = files.caches.iter().filter_map(|key| field(&stat, key)).sum();
        Some((limit, limit.saturating_sub(used.saturating_sub(cached))))
    })
}

fn host_cpu(root: &Path) -> Option<CpuClock> {
    let text = read(root, "proc/stat");
    let ticks = text.lines().next()?.split_whitespace().filter_map(|word| word.parse().ok());
    // The later columns, for guests, are counted in the first two already.
    let ticks: Vec<f64> = ticks.take(8).collect();
    let (offered, idle) = (ticks.iter().sum::<f64>(), ticks.get(3)? + ticks.get(4)?);
    Some(CpuClock { used: offered - idle, offered })
}

/// `None` for a group with no quota.
fn group_cpu(group: &Path, elapsed: Duration) -> Option<CpuClock> {
    let (quota, period, used_micros) = match read(group, "cpu.max").trim().split_once(' ') {
        Some((quota, period)) => (
            quota.parse::<u64>().ok()?,
            period.parse::<u64>().ok()?,
            field(&read(group, "cpu.stat"), "usage_usec")?,
        ),
        None => (
            number(group, "cpu.cfs_quota_us")?,
            number(group, "cpu.cfs_period_us")?,
            number(group, "cpuacct.usage")? / 1000,
        ),
    };
    let cores = quota as f64 / period as f64;
    Some(CpuClock { used: used_micros as f64, offered: elapsed.as_micros() as f64 * cores })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn write(root: &Path, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = root.join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
    }

    fn host(files: &[(&str, &str)]) -> (tempfile::TempDir, Gauge) {
        let root = tempfile::tempdir().unwrap();
        let meminfo = "MemTotal:  8388608 kB\nMemFree: 1 kB\nMemAvailable:  4194304 kB\n";
        write(root.path(), &[("proc/meminfo", meminfo), ("proc/stat", "cpu 0 0 0 0 0 0 0 0 0\n")]);
        write(root.path(), files);
        let gauge = Gauge::new(root.path());
        (root, gauge)
    }

    #[test]
    fn without_limits_the_host_counts() {
        let (root, mut gauge) = host(&[]);
        gauge.read(Instant::now());
        write(root.path(), &[("proc/stat", "cpu  20 0 5 70 5 0 0 0 20 0\n")]);
        let expected = Load { memory: 8192 * MIB, free_memory: 4096 * MIB, cpu_percent: 25 };
        assert_eq!(gauge.read(Instant::now()), expected);
    }

    #[test]
    fn limits_on_a_group_above_the_agent_count_and_caches_are_free() {
        let (root, mut gauge) = host(&[
            ("proc/self/cgroup", "0::/pod/agent\n"),
            ("sys/fs/cgroup/pod/agent/memory.max", "max\n"),
            ("sys/fs/cgroup/pod/agent/cpu.max", "max 100000\n"),
            ("sys/fs/cgroup/pod/memory.max", "1000\n"),
            ("sys/fs/cgroup/pod/memory.current", "990\n"),
            ("sys/fs/cgroup/pod/memory.stat", "anon 690\nactive_file 100\ninactive_file 200\n"),
            ("sys/fs/cgroup/pod/cpu.max", "50000 100000\n"),
            ("sys/fs/cgroup/pod/cpu.stat", "usage_usec 0\n"),
        ]);
        let start = Instant::now();
        gauge.read(start);
        write(root.path(), &[("sys/fs/cgroup/pod/cpu.stat", "usage_usec 800000\n")]);
        let expected = Load { memory: 1000, free_memory: 310, cpu_percent: 80 };
        assert_eq!(gauge.read(start + Duration::from_secs(2)), expected);
    }

    #[test]
    fn a_container_that_sees_only_its_own_older_group_keeps_to_it() {
        let (_root, mut gauge) = host(&[
            ("proc/self/cgroup", "4:memory:/docker/abc\n"),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n"),
            ("sys/fs/cgroup/memory/memory.usage_in_bytes", "900\n"),
            ("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
        ]);
        let load = gauge.read(Instant::now());
        assert_eq!((load.memory, load.free_memory), (1000, 150));
    }

    #[test]
    fn by_default_only_a_lack_of_memory_is_pressure() {
        let mut config = Config::new("", "");
        let busy = Load { memory: 2000 * MIB, free_memory: 101 * MIB, cpu_percent: 100 };
        assert_eq!(pressure(busy, &config), None);
        assert_eq!(pressure(Load::default(), &config), None);
        let short = pressure(Load { free_memory: 99 * MIB, ..busy }, &config);
        assert_eq!(short.unwrap(), "less than 100 MiB of memory is free");
        config.max_cpu_percent = Some(90);
        assert_eq!(pressure(busy, &config).unwrap(), "the CPU is more than 90% busy");
    }
}
