"use strict";
const search = document.querySelector("input[type=search]");
const boxes = [...document.querySelectorAll("input[type=checkbox]")];
const rules = [...document.querySelectorAll("main > details")];

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  const verdicts = boxes.filter((box) => box.checked).map((box) => box.value);
  for (const rule of rules) {
    const text = rule.textContent.toLowerCase();
    rule.hidden = !verdicts.includes(rule.dataset.verdict) || !words.every((w) => text.includes(w));
  }
  document.getElementById("none").hidden = rules.some((rule) => !rule.hidden);
}

function reveal(hash) {
  const rule = rules.find((rule) => "#" + rule.id === hash);
  if (rule) Object.assign(rule, { open: true, hidden: false });
}

// A chart too wide for the page starts at its offending end.
function showEnds(within) {
  for (const chart of within.querySelectorAll(".scroll")) chart.scrollLeft = chart.scrollWidth;
}

document.querySelector("nav").addEventListener("input", filter);
for (const link of document.links) link.addEventListener("click", () => reveal(link.hash));
for (const rule of rules) rule.addEventListener("toggle", () => showEnds(rule));
filter();
reveal(location.hash);
showEnds(document);
