"""The regions of interest (ROIs) of Algonauts 2023."""

ROIS_BY_CLASS = {
    "prf-visualrois": ("V1v", "V1d", "V2v", "V2d", "V3v", "V3d", "hV4"),
    "floc-bodies": ("EBA", "FBA-1", "FBA-2", "mTL-bodies"),
    "floc-faces": ("OFA", "FFA-1", "FFA-2", "mTL-faces", "aTL-faces"),
    "floc-places": ("OPA", "PPA", "RSC"),
    "floc-words": ("OWFA", "VWFA-1", "VWFA-2", "mfs-words", "mTL-words"),
    "streams": ("early", "midventral", "midlateral", "midparietal", "ventral", "lateral", "parietal"),
}
ROI_NAMES = tuple(roi for rois in ROIS_BY_CLASS.values() for roi in rois)
# A layer map has four regions. Every ROI that is not listed here uses the layer of IT.
ROIS_BY_LAYER_REGION = {
    "V1": ("V1v", "V1d"),
    "V2": ("V2v", "V2d", "V3v", "V3d", "early"),
    "V4": ("hV4", "midventral", "midlateral", "midparietal"),
}


def get_layer_region(roi: str | None) -> str:
    """Return the region whose mapped layer predicts `roi`. None stands for the entire surface."""
    return next((region for region, rois in ROIS_BY_LAYER_REGION.items() if roi in rois), "IT")
