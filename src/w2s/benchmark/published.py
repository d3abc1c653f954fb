"""The scores in the W2S paper's supplement (arXiv:2003.05961), for its 120 uncropped test images.

The two editions are not comparable: one has 8-bit images and PSNR, the other z-scores and RMSE.
"""

from collections.abc import Mapping
from typing import Any

BEST_DENOISER_LABEL = "best of its six denoisers"
SR_NETWORKS = ("rcan", "rdn", "san", "srfbn", "epsr", "esrgan")
DENOISERS = ("purelet", "epll", "bm3d", "dncnn", "memnet", "ridnet")

PublishedScores = Mapping[tuple[str, str | None, str | None], str]
"""Scores by (level, denoiser, SR network), formatted as in the paper."""

# RMSE/SSIM, with a row for each of DENOISERS and a column for each of SR_NETWORKS.
_Z_CHAINS = {
    "avg2": (
        ".422/.81 .385/.75 .382/.75 .383/.75 .405/.74 .389/.75",
        ".381/.79 .374/.77 .367/.76 .375/.77 .390/.75 .381/.76",
        ".362/.78 .355/.78 .363/.78 .357/.77 .380/.76 .372/.77",
        ".352/.78 .352/.78 .354/.78 .355/.78 .376/.76 .367/.77",
        ".348/.78 .349/.78 .344/.78 .349/.78 .369/.76 .364/.77",
        ".348/.78 .346/.78 .347/.78 .351/.78 .374/.76 .364/.77",
    ),
    "avg4": (
        ".406/.83 .369/.77 .367/.77 .369/.77 .391/.75 .374/.77",
        ".366/.81 .354/.78 .352/.79 .352/.79 .376/.77 .366/.78",
        ".346/.80 .344/.79 .345/.79 .340/.80 .363/.78 .357/.78",
        ".336/.80 .334/.79 .336/.79 .336/.80 .354/.78 .352/.79",
        ".332/.80 .334/.80 .333/.80 .333/.79 .351/.78 .349/.79",
        ".332/.80 .330/.80 .332/.80 .330/.80 .350/.79 .349/.79",
    ),
    "avg8": (
        ".394/.84 .357/.78 .356/.78 .358/.78 .379/.76 .365/.78",
        ".354/.83 .343/.80 .343/.80 .342/.80 .365/.78 .357/.79",
        ".334/.82 .331/.81 .330/.81 .330/.81 .352/.79 .348/.79",
        ".324/.81 .323/.81 .322/.81 .324/.81 .346/.79 .343/.80",
        ".320/.81 .319/.81 .321/.81 .321/.81 .342/.80 .340/.80",
        ".320/.81 .320/.81 .321/.81 .318/.81 .342/.80 .340/.80",
    ),
    "avg16": (
        ".380/.84 .342/.79 .342/.79 .343/.79 .360/.77 .347/.78",
        ".340/.83 .328/.80 .328/.80 .328/.80 .345/.78 .339/.79",
        ".320/.82 .315/.81 .316/.81 .315/.81 .333/.79 .330/.80",
        ".310/.82 .308/.82 .310/.81 .309/.81 .327/.80 .325/.80",
        ".306/.81 .305/.82 .305/.82 .306/.82 .322/.80 .322/.80",
        ".306/.81 .305/.82 .305/.81 .306/.81 .323/.80 .322/.80",
    ),
}
# PSNR, for each of SR_NETWORKS.
_PNG_BEST_CHAINS = {
    "avg2": "25.01 25.09 25.01 25.06 24.13 24.96",
    "avg4": "25.21 25.46 25.16 25.29 24.36 25.23",
    "avg8": "25.56 25.77 25.45 25.58 24.59 25.46",
    "avg16": "25.77 25.96 25.67 25.87 24.75 25.60",
}
# PSNR/SSIM, for the noisy input and then each of DENOISERS.
_PNG_DENOISERS = {
    "avg1": "25.11 37.29/.939 37.51/.951 37.80/.955 38.20/.952 38.25/.952 37.82/.949",
    "avg2": "28.19 38.93/.952 39.56/.965 39.78/.967 39.40/.963 39.69/.962 38.99/.958",
    "avg4": "31.15 40.83/.964 41.59/.973 41.78/.975 41.54/.972 41.04/.970 41.47/.970",
    "avg8": "34.07 42.44/.972 43.36/.980 43.52/.980 43.16/.977 42.84/.976 42.07/.975",
    "avg16": "37.02 44.05/.977 45.16/.984 45.30/.985 44.13/.978 44.45/.980 44.95/.982",
}

_SCORES_BY_PROTOCOL: dict[str, PublishedScores] = {
    "z": {
        (level, denoiser, sr): score
        for level, table in _Z_CHAINS.items()
        for denoiser, row in zip(DENOISERS, table, strict=True)
        for sr, score in zip(SR_NETWORKS, row.split(), strict=True)
    },
    "png": {
        (level, BEST_DENOISER_LABEL, sr): score
        for level, row in _PNG_BEST_CHAINS.items()
        for sr, score in zip(SR_NETWORKS, row.split(), strict=True)
    }
    | {
        (level, denoiser, None): score
        for level, row in _PNG_DENOISERS.items()
        for denoiser, score in zip(("none", *DENOISERS), row.split(), strict=True)
    },
}


def get_edition(data: Mapping[str, Any]) -> str | None:
    """Return the protocol for which `data` was published: "png", "z", or None."""
    if not data["as_published"]:
        return None
    return "png" if data["origin"].endswith("PNG") else "z"


def get_published_scores(data: Mapping[str, Any], protocol: str) -> PublishedScores:
    """Return the paper's scores if `protocol` matches the edition of `data`, and {} otherwise."""
    return _SCORES_BY_PROTOCOL[protocol] if protocol == get_edition(data) else {}
