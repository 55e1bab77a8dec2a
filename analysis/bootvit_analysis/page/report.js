"use strict";
const PAPER = 670; // pixels between the margins of A4, the narrower of the usual sheets

// Paper does not scroll, so a table that is too wide for it shrinks.
addEventListener("beforeprint", () => {
  for (const table of document.querySelectorAll("table")) {
    table.style.cssText = "width: min-content";
    table.style.cssText = `--on-paper: ${Math.min(0.85, 0.96 * PAPER / table.offsetWidth)}`;
  }
});

document.getElementById("copy")?.addEventListener("click", event => {
  const recipe = document.getElementById("recipe");
  getSelection().selectAllChildren(recipe);
  navigator.clipboard?.writeText(recipe.textContent).then(() => { event.target.textContent = "Copied"; }, () => {});
});
