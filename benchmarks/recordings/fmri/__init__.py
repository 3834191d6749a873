"""fMRI betas in NIfTI and GIFTI files, and maps of per-voxel scores."""
