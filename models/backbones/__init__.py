"""The feature networks, by the name that `streams.NAME.network` takes."""

from models.backbones.backbone import (
    Backbone,
    ClipBackbone,
    FixedBackbone,
    Sports1mBackbone,
    TransformerBackbone,
)

DINOV2 = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
DINOV2_BASE = "facebook/dinov2-base@f9e44c814b77203eaa57a6bdbbd535f21ede1415"
VGG16 = "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
RESNET18 = "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf"
_VGG_LAYERS = ("fc6", "conv5")

BACKBONES: dict[str, Backbone] = {
    "vgg16": Backbone(
        loader="models.backbones.vgg:load_vgg16",
        hub_weights=(VGG16,),
        size=224,
        gigaflops=31,
        layer_names=_VGG_LAYERS,
    ),
    "resnet18": Backbone(
        loader="models.backbones.resnet:load_resnet18",
        hub_weights=(RESNET18,),
        size=224,
        gigaflops=3.6,
    ),
    "resnet18-early": FixedBackbone(
        loader="models.backbones.resnet:load_early_resnet18", hub_weights=(RESNET18,), size=128
    ),
    "dinov2": TransformerBackbone(
        loader="models.backbones.dinov2:load_dinov2_features",
        hub_weights=(DINOV2,),
        size=196,
        patch_size=14,
        gigaflops=9,
    ),
    "dinov2-base": TransformerBackbone(
        loader="models.backbones.dinov2:load_dinov2_features",
        hub_weights=(DINOV2_BASE,),
        size=196,
        patch_size=14,
        gigaflops=35,
    ),
    "c3d": Sports1mBackbone(
        loader="models.backbones.c3d:load_sports1m", size=112, gigaflops=77, layer_names=_VGG_LAYERS
    ),
    "c3d-vgg16": ClipBackbone(
        loader="models.backbones.c3d:load_inflated_vgg16",
        hub_weights=(VGG16,),
        size=112,
        gigaflops=77,
        layer_names=_VGG_LAYERS,
    ),
    "hog": FixedBackbone(loader="models.backbones.hog:Hog", hub_weights=(), size=96),
}
