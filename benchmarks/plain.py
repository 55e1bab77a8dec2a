"""The paper's formulas in plain eager PyTorch, on a dictionary of bootvit's weights.

The tests hold the trainer to these, and train_speed.py times them as the plain loop.
"""

import torch
import torch.nn.functional as F


def linear(w, name, x):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def layer_norm(w, name, x):
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])


def batch_norm(w, name, x):
    return F.batch_norm(x, None, None, w[f"{name}.weight"], w[f"{name}.bias"], training=True)


def vit(w, model, images, drop):
    x = F.conv2d(images, w["vit.patch_embed.proj.weight"], w["vit.patch_embed.proj.bias"], model.patch)
    x = torch.cat([w["vit.cls_token"].expand(len(x), -1, -1), x.flatten(2).mT], 1) + w["vit.pos_embed"]
    features = []
    for block in (f"vit.blocks.{index}" for index in range(model.depth)):
        qkv = linear(w, f"{block}.attn.qkv", layer_norm(w, f"{block}.norm1", x))
        q, k, v = qkv.unflatten(2, (3, model.heads, -1)).permute(2, 0, 3, 1, 4)
        heads = drop((q @ k.mT / q.shape[-1] ** 0.5).softmax(-1)) @ v
        x = x + drop(linear(w, f"{block}.attn.proj", heads.transpose(1, 2).flatten(2)))
        hidden = drop(F.gelu(linear(w, f"{block}.mlp.fc1", layer_norm(w, f"{block}.norm2", x))))
        x = x + drop(linear(w, f"{block}.mlp.fc2", hidden))
        features.append(x[:, 1:])
    return linear(w, "vit.head", layer_norm(w, "vit.norm", x[:, 0])), features


def agent(w, model, images, drop):
    """The res-like agent for patches under 16 px, with full 3×3 convolutions."""

    def pointwise(name, x):
        return F.conv2d(x, w[f"{name}.weight"][..., None, None], w[f"{name}.bias"])

    x = F.gelu(batch_norm(w, "agent.stem.1", F.conv2d(images, w["agent.stem.0.weight"], padding=1)))
    x, features = F.conv2d(x, w["agent.stem.3.weight"], w["agent.stem.3.bias"], model.patch // 2, 1), []
    for index in range(model.depth):
        block = f"agent.blocks.{index}"
        kernel = w[f"{block}.conv.weight"].mT.unflatten(2, (3, 3)).contiguous()
        x = x + F.conv2d(batch_norm(w, f"{block}.norm1", x), kernel, w[f"{block}.conv.bias"], padding=1)
        hidden = drop(F.gelu(pointwise(f"{block}.mlp.fc1", batch_norm(w, f"{block}.norm2", x))))
        x = x + pointwise(f"{block}.mlp.fc2", hidden)
        features.append(x.flatten(2).mT)
        if index < min(2, model.depth - 1):
            x = F.avg_pool2d(x, 2)
    return linear(w, "agent.head", F.gelu(batch_norm(w, "agent.norm", x)).mean((2, 3))), features


def distillation(student, teacher, temperature):
    p = (teacher.detach() / temperature).softmax(1)
    return temperature**2 * (p * (p.log() - (student / temperature).log_softmax(1))).sum(1).mean()


def distance(first, second):
    length = min(first.shape[1], second.shape[1])
    first, second = (F.layer_norm(x.unflatten(1, (length, -1)).mean(2), x.shape[-1:]) for x in (first, second.detach()))
    return (first - second).square().mean()


def objective(w, recipe, images, labels, drop=lambda x: x):
    """Of `scratch` or `joint`, in the first epoch."""
    z_vit, vit_features = vit(w, recipe.model, images, drop)
    if (method := recipe.method).name == "scratch":
        return F.cross_entropy(z_vit, labels)
    z_agent, agent_features = agent(w, recipe.model, images, drop)
    mutual = distillation(z_vit, z_agent, method.temperature) + distillation(z_agent, z_vit, method.temperature)
    features = sum(map(distance, vit_features, agent_features, strict=True))
    return (
        F.cross_entropy(z_vit, labels)
        + F.cross_entropy(z_agent, labels)
        + method.alpha * mutual
        + method.beta * features
    )
