"""Names a study's runs by what they are trained on."""

from functools import cache

from bootvit.data.base import Source
from bootvit.data.settings import DataSettings
from bootvit.data.sources import load_source, reading
from bootvit.recipe.schema import Recipe
from bootvit.training.trained import link_content


class Contents:
    """Looks at each data source and each linked network once, which also checks it."""

    def __init__(self) -> None:
        self._sources: dict[tuple[object, ...], Source] = {}
        self._link = cache(link_content)

    def load(self, settings: DataSettings) -> Source:
        if (key := reading(settings)) not in self._sources:
            self._sources[key] = load_source(settings)
        return self._sources[key]

    def source(self, recipe: Recipe) -> Source:
        return self.load(recipe.data)

    def links(self, recipe: Recipe) -> dict[str, str]:
        return {
            key: self.run_id(recipe.earlier[key]) if key in recipe.earlier else self._link(key, link)
            for key, link in recipe.links().items()
        }

    def run_id(self, recipe: Recipe) -> str:
        return recipe.run_id(self.source(recipe).fingerprint, self.links(recipe))
