// The rows that a forecaster is given, and what a session has made of them so far.

import { counted, isDate } from "./numbers.js";

// A model's example or an uploaded log. Its columns are the variables, and then the inputs.
export class Log {
  constructor(model, { names, columns, starts = [0], first = 0, times, time }, planned = []) {
    Object.assign(this, { names, columns, starts, first, planned, variables: model.variables, length: columns[0].length });
    // Times that start again, as trials do, cannot be an axis.
    const timed = time && (time.kind === "number" || isDate(time.kind)) && times.every((at, row) => at !== null && (!row || at > times[row - 1]));
    this.times = timed ? times : null;
    this.axis = timed ? time : { name: "Step", kind: "number", step: 1 };
  }

  static ofExample(model) {
    const rows = model.example.map((row, at) => [...row, ...(model.example_inputs?.[at] ?? [])]);
    return new Log(model, { names: [...model.variables, ...model.inputs], columns: rows[0].map((_, column) => rows.map((row) => row[column])) });
  }

  // Which of a file's rows these are.
  account(every) {
    const { first, length, starts, planned } = this;
    return [
      first ? `Uses the last ${counted(length, "row")} of ${(first + length).toLocaleString("en")}` : `Uses all ${counted(length, "row")}`,
      every > 1 ? ` that are left by keeping one in ${every}` : "",
      starts.length > 1 ? `, in ${starts.length.toLocaleString("en")} stretches that each start afresh.` : ".",
      planned.length ? ` The file ends with ${counted(planned.length, "more row")} of planned inputs.` : "",
    ].join("");
  }

  // The rows alone, to be plotted while a session has yet to follow them.
  scene() {
    const { axis, times, first, names, variables } = this;
    const title = (index) => (index < variables.length ? "" : "Input: ") + names[index];
    const rows = this.columns.map((values, index) => ({ name: title(index), series: [{ values, colour: "trace" }] }));
    return { x: { ...axis, values: times ?? this.columns[0].map((_, row) => first + row) }, rows };
  }

  // The row after the last of the unbroken stretch that holds `row`.
  endOf(row) {
    return this.starts.find((start) => start > row) ?? this.length;
  }

  rows(from, to) {
    return Array.from({ length: to - from }, (_, at) => this.columns.map((column) => column[from + at]));
  }

  // The inputs of the `steps` after `row`: the log's own, then those that the file plans. The last known value holds.
  plan(row, steps) {
    const [count, end] = [this.variables.length, this.endOf(row)];
    if (count === this.columns.length || !steps) return undefined;
    const known = this.rows(row, Math.min(row + 1 + steps, end)).map((values) => values.slice(count));
    const ahead = [...known.slice(1), ...(end === this.length ? this.planned : [])];
    let [last] = known;
    const plan = Array.from({ length: steps }, (_, at) => (last = last.map((value, input) => ahead[at]?.[input] ?? value)));
    return ahead.length && !plan[0].includes(null) ? plan : undefined;
  }
}

// Exactly what a session was sent, and its replies.
export class Run {
  x = [];
  marks = []; // where it re-encoded
  rows = 0;
  ignored = 0;
  last = null; // the newest reply
  #alarms = new Map(); // by their start
  #origin = 0; // where in `x` the session's step 0 is
  #log;
  #estimates;

  constructor(log, estimated) {
    this.#log = log;
    this.columns = log.columns.map(() => []);
    this.#estimates = estimated ? log.variables.map(() => []) : null;
  }

  get alarms() {
    const end = this.x.at(-1) + this.#log.axis.step;
    return [...this.#alarms.values()].map((alarm) => ({ ...alarm, to: alarm.to ?? end, open: alarm.to === undefined }));
  }

  // A break in the log ends the session and its alarm, and leaves a hole in the lines.
  break(next) {
    const end = Math.min(this.x.at(-1) + this.#log.axis.step / 2, (this.x.at(-1) + (this.#log.times?.[next] ?? Infinity)) / 2);
    for (const alarm of this.#alarms.values()) alarm.to ??= end;
    this.#origin = this.x.push(end);
    for (const column of [...this.columns, ...(this.#estimates ?? [])]) column.push(null);
  }

  // `rows` are the log's from `from`, as they were sent.
  add(from, rows, reply) {
    const { times, first } = this.#log;
    rows.forEach((row, at) => {
      this.x.push(times ? times[from + at] : first + this.rows + at);
      this.columns.forEach((column, index) => column.push(row[index]));
      this.#estimates?.forEach((column, index) => column.push(at === rows.length - 1 ? (reply.state?.[index] ?? null) : null));
    });
    const place = (step) => (step === null ? undefined : this.x[this.#origin + step]);
    for (const { start, end, variables } of reply.alarms) {
      this.#alarms.set(place(start), { from: place(start), to: place(end), variables, text: variables.join(", "), colour: "alarm" });
    }
    for (const step of reply.reencoded_at) this.marks.push(place(step));
    this.ignored += reply.ignored_at.length;
    this.rows += rows.length;
    this.last = reply;
  }

  // The newest `count` rows and the next `horizon` steps, to be plotted. A view of all rows has no estimates.
  scene(count, horizon, plan) {
    const [{ axis, variables, names }, { alarms, marks, last }] = [this.#log, this];
    const past = (column) => column.slice(-count);
    const [x, unknown] = [past(this.x), Array(horizon).fill(null)];
    const before = Array(x.length).fill(null);
    const ahead = (rows, column) => before.concat(rows?.map((row) => row[column]) ?? unknown);
    const rows = names.map((name, index) => {
      const own = past(this.columns[index]).concat(unknown);
      if (index >= variables.length) {
        const planned = { name: "planned", values: ahead(plan, index - variables.length), colour: "ahead", short: true };
        return { name: `Input: ${name}`, series: [{ values: own, colour: "trace" }, planned] };
      }
      const estimate = count < Infinity && { name: "estimate", values: past(this.#estimates[index]).concat(unknown), colour: "accent", bridged: true };
      const series = [
        { name: "lower", values: ahead(last.lower, index), colour: "ahead", width: 0, short: true },
        { name: "upper", values: ahead(last.upper, index), colour: "ahead", width: 0, short: true },
        { values: own, colour: estimate ? "faint" : "trace" },
        ...(estimate ? [estimate] : []),
        { name: "forecast", values: ahead(last.forecast, index), colour: "ahead", width: 2, short: true },
      ];
      const named = alarms.filter((alarm) => alarm.variables.includes(variables[index]));
      return { name, series, band: [1, 0], marks, stretches: named.map((alarm) => ({ ...alarm, text: `Alarm: ${variables[index]}` })) };
    });
    return { x: { ...axis, values: x.concat(unknown.map((_, at) => x.at(-1) + (at + 1) * axis.step)) }, rows };
  }
}
