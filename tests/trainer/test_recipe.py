import pytest

from bootvit import InputError
from bootvit.recipe.resolve import load_recipe, stored_recipe
from bootvit.training.identity import run_name


def test_the_defaults_are_the_papers():
    flat = load_recipe(None, ["data.source=cifar10", "method.name=joint"]).flat()
    expected = {
        "data": {"image_size": 224, "crop": 4 / 32, "flip": True},
        "model": {"depth": 6, "width": 288, "heads": 9, "patch": 16, "dropout": 0.1},
        "method": {"alpha": 1, "beta": 10, "temperature": 4, "decay": "linear", "adaptation": "sequence"},
        "optim": {"name": "adamw", "lr": 1e-3, "weight_decay": 0.05, "warmup": 0, "clip": None},
        "train": {"epochs": 240, "batch_size": 64},
    }
    assert {section: {key: flat[f"{section}.{key}"] for key in keys} for section, keys in expected.items()} == expected
    assert load_recipe({"method.name": "scratch"}).optim.clip == 0.1
    large = load_recipe({"model.name": "vit_b"})
    assert (large.model.dropout, large.method.agent_dropout) == (0, 0.1)


def test_one_budget_replaces_the_other():
    train = load_recipe({"train": {"epochs": 5}}, ["train.steps=7"]).train
    assert (train.epochs, train.steps) == (None, 7)
    train = load_recipe({"train": {"steps": 5}}, ["train.epochs=7"]).train
    assert (train.epochs, train.steps) == (7, None)


def test_a_run_is_named_by_what_affects_its_result():
    def name(*overrides):
        return run_name(load_recipe(None, overrides), "data")

    assert name() == name("method.beta=10", "model.depth=6", "train.workers=2", "train.validations=3")
    assert name("method.name=scratch") == name("method.name=scratch", "method.beta=3")
    assert len({name(), name("train.seed=1"), name("method.beta=9"), run_name(load_recipe(), "other")}) == 4
    # Stored results are found by this name: a change here orphans them all.
    assert run_name(load_recipe({"data.source": "cifar10"}), "data") == "02ba48acc22797aa"


@pytest.mark.parametrize("name", ["scratch", "agent", "joint", "shared"])
def test_a_resolved_recipe_resolves_to_itself(name):
    recipe = load_recipe({"method.name": name, "model.name": "vit_b", "train.steps": 3})
    assert load_recipe(recipe.flat()) == stored_recipe(recipe.flat()) == recipe


def test_a_key_that_a_stored_recipe_lacks_has_its_declared_default():
    values = load_recipe({"data.source": "digits"}).flat()
    assert not values.pop("data.flip")
    assert stored_recipe(values).data.flip


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "recipe.yaml"
    path.write_bytes("optim: {lr: 3e-3}\r\ntrain.seed: 010\r\ndata:\r\n  flip: yes\r\n".encode(encoding))
    recipe = load_recipe(path)
    assert (recipe.optim.lr, recipe.train.seed, recipe.data.flip) == (0.003, 10, True)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("method: {betta: 1}", "method.betta is not a setting. Did you mean method.beta"),
        ("lr: 1", "Did you mean optim.lr"),
        ("method: joint", "It is a section"),
        ("method: {name: joynt}", "Did you mean joint"),
        ("method: {temperature: 0}", "method.temperature is 0. It should be greater than 0"),
        ("optim: {lr: nan}", "optim.lr is nan"),
        ("optim: {lr: true}", "optim.lr is true"),
        ("model: {width: 100}", "model.width is 100 and model.heads is 9"),
        ("model: {patch: 3}", "divides the image size"),
        ("train: {epochs: 1, steps: 1}", "both set"),
        ("optim: {lr: 1, lr: 2}", "lr is given twice"),
        ("optim: {lr: 1}\noptim.lr: 2", "optim.lr is given twice"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("optim:\xa0{lr: 1}", "line 1 has a no-break space"),
        ("- 1", "key: value"),
        ("", "holds no settings"),
        pytest.param(BOMB, "expands to more than", id="bomb"),
    ],
)
def test_errors_name_the_file_and_the_key(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        load_recipe(tmp_path / "mine.yaml")
