//! Slurm command lines, as people type and paste them.
