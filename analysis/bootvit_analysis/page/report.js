"use strict";
const PAPER = 670, PAPER_SIDEWAYS = 930; // pixels between the margins of both A4 and Letter

// Paper does not scroll, so a table that is too wide for it shrinks. A very wide one turns its sheet first.
addEventListener("beforeprint", () => {
  for (const table of document.querySelectorAll("table")) {
    table.style.cssText = "width: min-content";
    const width = 1.04 * table.offsetWidth, sideways = PAPER / width < 0.5;
    table.closest(".table").classList.toggle("sideways", sideways);
    table.style.cssText = `--on-paper: ${Math.min(0.85, (sideways ? PAPER_SIDEWAYS : PAPER) / width)}`;
  }
});

document.getElementById("copy")?.addEventListener("click", event => {
  const recipe = document.getElementById("recipe");
  getSelection().selectAllChildren(recipe);
  navigator.clipboard?.writeText(recipe.textContent).then(() => { event.target.textContent = "Copied"; }, () => {});
});
