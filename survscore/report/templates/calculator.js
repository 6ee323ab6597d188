"use strict";
// NaN is a missing value. The operations mirror survscore/inputs/expressions.py.
const element = (id) => document.getElementById(id);
const score = JSON.parse(element("score").textContent);
const NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$/;

const byHand = (x) => (Math.abs(x) < 1e11 ? Number(x.toPrecision(12)) : x);
const known = (...values) => !values.some(Number.isNaN);
const compare = (test) => (a, b) => (known(a, b) ? Number(test(byHand(a), byHand(b))) : NaN);
const calculate = (f) => (...values) => {
  if (!known(...values)) return NaN;
  const result = f(...values);
  if (!Number.isFinite(result)) throw new RangeError();
  return result;
};
const OPERATIONS = {
  hand: byHand,
  lookup: (position, table) => table[position] ?? NaN,
  position: (x, keys) => {
    if (known(x) && !keys.includes(x)) throw new RangeError();
    return known(x) ? keys.indexOf(x) : NaN;
  },
  in: (x, keys) => (known(x) ? Number(keys.includes(x)) : NaN),
  "!": (a) => (known(a) ? Number(a === 0) : NaN),
  "&": (a, b) => (a === 0 || b === 0 ? 0 : known(a, b) ? 1 : NaN),
  "|": (a, b) => (a || b ? 1 : known(a, b) ? 0 : NaN),
  "==": compare((a, b) => a === b),
  "!=": compare((a, b) => a !== b),
  "<": compare((a, b) => a < b),
  "<=": compare((a, b) => a <= b),
  ">": compare((a, b) => a > b),
  ">=": compare((a, b) => a >= b),
  "+": calculate((a, b) => a + b),
  "-": calculate((a, b) => a - b),
  "*": calculate((a, b) => a * b),
  "/": calculate((a, b) => a / b),
  "^": calculate(Math.pow),
  ceiling: calculate(Math.ceil),
  pmin: calculate(Math.min),
  pmax: calculate(Math.max),
};
for (const name of ["log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "floor"]) {
  OPERATIONS[name] = calculate(Math[name]);
}

function run([operation, ...args], inputs) {
  if (operation === "constant") return args[0];
  const values = args.map((arg) => run(arg, inputs));
  return operation === "input" ? inputs[values[0]] : OPERATIONS[operation](...values);
}

// A field's value: a number, NaN if it is declared unknown, or null if it is empty or invalid.
function read(field, k) {
  const control = element(`input-${k}`);
  control.disabled = Boolean(element(`input-${k}-missing`)?.checked);
  const text = control.value.trim();
  const unknown = control.disabled || (field.choices.length > 0 && text === "missing");
  const valid = NUMBER.test(text) && Number.isFinite(Number(text));
  const value = unknown ? NaN : valid ? Number(text) : null;
  const wrong = value === null && text !== "";
  control.setAttribute("aria-invalid", wrong);
  element(`input-${k}-problem`).textContent = wrong
    ? "Enter a number, with a point for decimals."
    : isOutside(field, value) ? "Outside the development range: check the value and its unit." : "";
  return value;
}

function isOutside(field, value) {
  return value !== null && field.range !== null && (value < field.range[0] || value > field.range[1]);
}

// The item's row and points, or null if these inputs give it no value.
function scored(item, inputs) {
  let value;
  try {
    value = run(item.value, inputs);
  } catch (error) {
    if (error instanceof RangeError) return null;
    throw error;
  }
  if (!known(value)) return item.missing === null ? null : { row: "missing", points: item.missing };
  const cell = item.thresholds ? item.thresholds.filter((cut) => value >= cut).length : value;
  return { row: item.rows[cell], points: item.points[cell] };
}

function update() {
  const inputs = score.inputs.map(read);
  const complete = !inputs.includes(null);
  const items = complete ? score.items.map((item) => scored(item, inputs)) : [];
  const broken = score.items[items.indexOf(null)];
  const ready = complete && !broken;
  element("result").hidden = !ready;
  element("waiting").hidden = ready;
  element("waiting").textContent = broken
    ? `${broken.label} is undefined for these values.`
    : "The result appears when every item has a valid value.";
  element("items").replaceChildren();
  const total = Number(items.reduce((sum, item) => sum + (item?.points ?? 0), 0).toFixed(9));
  const group = score.cuts.filter((cut) => (score.sign > 0 ? total >= cut : total < cut)).length;
  element("total").textContent = ready ? total : "";
  element("group").textContent = ready ? group + 1 : "";
  document.querySelectorAll(".survival").forEach((cell, k) => {
    cell.textContent = ready ? score.survival[group][k] : "";
  });
  if (!ready) return;
  items.forEach((item, k) => {
    const row = element("items").insertRow();
    for (const text of [score.items[k].label, item.row, item.points]) row.insertCell().textContent = text;
  });
  const outside = score.inputs.filter((field, k) => isOutside(field, inputs[k]));
  element("outside").textContent = outside.length
    ? `Outside the development range: ${outside.map((field) => field.label).join(", ")}.`
    : "";
}

// A control's name comes from the user's table and could hide a method of the form, such as reset.
const form = element("form");
const listen = (target, type, action) => EventTarget.prototype.addEventListener.call(target, type, action);
listen(form, "input", update);
listen(form, "change", update);
listen(form, "submit", (event) => event.preventDefault());
listen(window, "pageshow", update);
listen(element("clear"), "click", () => {
  HTMLFormElement.prototype.reset.call(form);
  update();
  element("input-0")?.focus();
});
update();
