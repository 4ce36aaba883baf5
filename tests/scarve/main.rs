//! One test binary, because each further one would link HiGHS again.

mod real_slurm;
mod support;
