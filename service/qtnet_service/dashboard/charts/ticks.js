// Label an axis of points at round times, as far as there is room.

import { clock, dayOfMonth, month } from "../format.js";

const LABEL_PIXELS = 64;
const ROUNDNESS = [10, 30, 60, 240]; // in minutes: a time's rank is how many of these divide it
const [DAY, MONTH, YEAR] = [5, 6, 7];

export function timeTicks(times, pixelsAPoint) {
  const room = LABEL_PIXELS / pixelsAPoint;
  const chosen = [];
  const candidates = times.map((time, index) => ({ index, ...label(time, times[index - 1]) }));
  // Among dates a time of day would be ambiguous, and so would a day among months.
  const many = (rank) => candidates.filter((tick) => tick.rank >= rank).length >= 4;
  const lowest = [MONTH, DAY, 2, 1].find(many) ?? 0;
  for (const tick of candidates.sort((a, b) => b.rank - a.rank)) {
    const fits = chosen.every(({ index }) => Math.abs(index - tick.index) >= room);
    if (fits && tick.rank >= lowest && tick.index >= room / 4 - 0.5) chosen.push(tick);
  }
  return {
    tickvals: chosen.map(({ index }) => index),
    ticktext: chosen.map(({ text }) => text),
    tickangle: 0,
  };
}

function label(time, before = time) {
  const begins = (length) => time.slice(0, length) !== before.slice(0, length);
  if (begins(4)) return { rank: YEAR, text: time.slice(0, 4) };
  if (begins(7)) return { rank: MONTH, text: month(time) };
  if (begins(10) || time.length === 10) return { rank: DAY, text: dayOfMonth(time) };
  const minutes = 60 * time.slice(11, 13) + Number(time.slice(14, 16));
  return { rank: ROUNDNESS.filter((round) => minutes % round === 0).length, text: clock(time) };
}
