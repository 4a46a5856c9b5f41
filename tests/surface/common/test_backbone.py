import torch

from ctlog.surface.common.backbone import Backbone
from tests.helpers.wood_photos import render_board


def test_backbone_with_removed_layers_computes_the_same_feature_maps(backbones):
    images = [render_board((56, 56), [(10, 10, 30, 30)])]
    full, truncated = (Backbone(str(backbones / "dino"), max_depth) for max_depth in (1, 0.5))
    assert truncated.fingerprint == full.fingerprint
    torch.testing.assert_close(
        truncated.compute_feature_maps(images, [0.5]), full.compute_feature_maps(images, [0.5])
    )
