//! The things that can stand in a reservation's way. The model can be told to overlook any of them,
//! and a refusal is explained by finding out which ones have to be overlooked for it to go away.

use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub(crate) enum Obstacle {
    NodeState,
    WholeNodeReservations,
    Maintenance,
    DefCpuPerGpu,
    DefaultMemory,
    PartitionLimits,
    /// The cores and GPUs of running jobs. Their memory belongs to `DefaultMemory`.
    Jobs,
    PartialReservations,
    /// The amounts of generic resources other than GPUs.
    Gres,
    GresLines,
    RestrictedCores,
    SpecialisedCores,
    /// The tie between a GPU and the cores of its socket.
    Binding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Obstacles(u16);

impl Obstacles {
    pub const ALL: Self = Self((1 << Obstacle::VARIANTS.len()) - 1);

    pub fn has(self, obstacle: Obstacle) -> bool {
        self.0 & (1 << obstacle as u16) != 0
    }

    pub fn without(self, obstacle: Obstacle) -> Self {
        Self(self.0 & !(1 << obstacle as u16))
    }
}

impl FromIterator<Obstacle> for Obstacles {
    fn from_iter<I: IntoIterator<Item = Obstacle>>(obstacles: I) -> Self {
        Self(obstacles.into_iter().fold(0, |bits, obstacle| bits | (1 << obstacle as u16)))
    }
}
