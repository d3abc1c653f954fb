"""PSNR of the shipped networks on the real test sets: `python benchmarks/quality.py DATA`."""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import w2s
from w2s.core.resampling import resize_plane
from w2s.metrics import compute_fitted_score, register_target

JOBS = {
    "restore": w2s.restore,
    "restore --remove-haze": partial(w2s.restore, keep_haze=False),
    "denoise": w2s.denoise,
}
# The job, and the directories of the inputs, the targets and the registration references.
SETS = [
    ("restore", "w2s/test/avg1", "w2s/test/sim", "w2s/test/avg400"),
    ("restore --remove-haze", "w2s/test/avg1", "w2s/test/sim", "w2s/test/avg400"),
    ("restore --remove-haze", "w2s/test/avg16", "w2s/test/sim", "w2s/test/avg400"),
    ("restore", "biosr/pairs/test/widefield", "biosr/pairs/test/sim", "biosr/pairs/test/widefield"),
    ("restore", "biosr/pairs/dose/widefield", "biosr/pairs/dose/sim", "biosr/pairs/dose/widefield"),
    ("restore", "time-lapse/widefield", "time-lapse/sim", "time-lapse/widefield"),
    ("denoise", "w2s/test/avg1", "w2s/test/avg400", None),
    *(("denoise", f"w2s/test/avg{count}", "w2s/test/avg400", None) for count in (2, 4, 8, 16)),
    ("denoise", "fmd/raw", "fmd/gt", None),
    ("denoise", "fmd/avg16", "fmd/gt", None),
    ("denoise", "hagen/noisy", "hagen/clean", None),
]


def get_planes(image):
    return np.asarray(image.data, np.float32).reshape(-1, *image.data.shape[-2:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    warnings.simplefilter("ignore", UserWarning)
    print("| Job | Set | Images | Bicubic or input | BM3D | w2s | SSIM | Least gain on an image |")
    print("| --- " * 8 + "|")
    for job, inputs, targets, references in SETS:
        rows = []
        for path in sorted((data_directory / inputs).iterdir()):
            image = w2s.read(path)
            planes = [image, w2s.read(data_directory / targets / path.name), JOBS[job](image)]
            # The registration reference or, for denoising, BM3D's result.
            planes.append(
                w2s.read(data_directory / references / path.name)
                if references
                else w2s.denoise(image, method="bm3d")
            )
            for noisy, target, result, reference in zip(*map(get_planes, planes), strict=True):
                target = register_target(target, reference) if references else target
                baseline = compute_fitted_score(resize_plane(noisy, target.shape), target)
                restored = compute_fitted_score(result, target)
                bm3d = restored if references else compute_fitted_score(reference, target)
                rows.append((baseline.psnr, bm3d.psnr, restored.psnr, restored.ssim))
        baseline, bm3d, restored, ssim = np.transpose(rows)
        bm3d_text = "" if references else f"{bm3d.mean():.2f}"
        print(
            f"| {job} | `{inputs.removesuffix('/widefield')}` | {len(rows)} "
            f"| {baseline.mean():.2f} | {bm3d_text} | {restored.mean():.2f} "
            f"| {ssim.mean():.3f} | {(restored - baseline).min():.2f} |"
        )


if __name__ == "__main__":
    main()
