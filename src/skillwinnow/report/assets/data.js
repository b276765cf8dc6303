// The data that report/page.py embeds in the page.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const plan = data.plan;
// These are Maps, because a skill may be named "constructor".
const scores = new Map(Object.entries(plan.scores));
const skillDetails = new Map(Object.entries(data.skills));
