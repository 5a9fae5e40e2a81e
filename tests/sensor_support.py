"""Tiny depth recordings of a figure that raises an arm or pushes it forward."""

import numpy as np

SHAPE = 48, 64
TINY_PRNN = (
    "method=prnn prnn.input.size=16 prnn.input.crop=true prnn.input.motion=true "
    "prnn.input.views=3 "
    "prnn.network.widths=8,8 prnn.network.features=16 prnn.network.hidden=16 "
    "prnn.network.output_tanh=false prnn.network.batch_norm=true prnn.network.dropout=0.1 "
    "prnn.training.learning_rate=0.01 prnn.training.batch_size=4 prnn.training.augment=0.5 "
    "prnn.training.averaging=1 prnn.pretraining.epochs=3 prnn.learning.epochs=20 "
    "prnn.learning.regression_weight=0.1 prnn.refining.epochs=3 run.shards=2 prnn.training.finish=1"
)


def recording(seed, action):
    """(depth in millimetres, six joints' pixels) for a person of a random size, place and pace."""
    rng = np.random.default_rng(seed)
    count, middle, top = rng.integers([8, 26, 14], [13, 38, 18])
    distance = rng.integers(2400, 3000)
    depth, joints = np.zeros((count, *SHAPE), np.uint16), np.zeros((count, 6, 2))
    for frame, (image, six) in enumerate(zip(depth, joints, strict=True)):
        effort = np.sin(np.pi * frame / (count - 1))
        image[top:44, middle - 4 : middle + 4] = distance
        hand = round(top + 12 - 20 * effort * (action == "raise"))
        image[hand : hand + 6, middle + 4 : middle + 8] = distance - 600 * effort * (
            action == "push"
        )
        columns = middle + np.array([0, -4, 6, -2, 2, 0])
        six[:] = np.column_stack([columns, [top, top + 14, hand, 43, 43, top + 14]])
    return depth, joints


def make_recordings(root):
    """Two actions by four subjects who train and one who is tested, twice each, in a manifest."""
    root.mkdir(parents=True)
    rows = ["path,label,split,subject"]
    for seed in range(20):
        action, subject = ("push", "raise")[seed % 2], seed // 4
        depth, joints = recording(seed, action)
        np.save(root / f"{action}{seed}.npy", depth)
        np.save(root / f"{action}{seed}.joints.npy", joints)
        rows.append(f"{action}{seed}.npy,{action},{'test' if subject == 4 else 'train'},s{subject}")
    (root / "list.csv").write_text("\n".join(rows))
    return root / "list.csv"
