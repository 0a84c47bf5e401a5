//! What a restarted agent may conclude from the last record of a command. It does no I/O.
//! The control plane's simulation compiles this file too, so it uses nothing else of this crate.

/// What a record holds.
#[derive(Debug, Clone)]
pub enum Trace<Supervisor, Exit> {
    /// It is torn, or its claim was withdrawn. The attempt may have earlier records.
    Blank {
        is_first: bool,
    },
    Claimed {
        by: Option<Supervisor>,
        exit: Option<Exit>,
    },
}

#[derive(Debug, PartialEq)]
pub enum Fate<Supervisor, Exit> {
    NeverStarted,
    MayBeAlive(Supervisor),
    Ended(Exit),
    /// It may have done some or all of its work, and nothing of it is left on this host.
    Dead,
}

impl<Supervisor, Exit> Trace<Supervisor, Exit> {
    pub fn fate(self, rebooted: bool) -> Fate<Supervisor, Exit> {
        match self {
            // With no whole record, a torn one is all that keeps the attempt from starting again.
            Self::Blank { is_first: true } if rebooted => Fate::Dead,
            Self::Blank { .. } => Fate::NeverStarted,
            Self::Claimed { exit: Some(exit), .. } => Fate::Ended(exit),
            Self::Claimed { by: Some(supervisor), .. } if !rebooted => Fate::MayBeAlive(supervisor),
            Self::Claimed { .. } => Fate::Dead,
        }
    }
}
