"use strict";
// The heat maps of --inspect. A canvas holds a character for each value, as `InspectedMatrix::shades` describes.

const SHADE_LEVELS = 26;
const HEAT_MAP_PIXELS = 256;

/** From -1 to 1, or NaN, or an infinity. */
function levelOf(shade) {
  if (shade >= "a" && shade <= "z") return (shade.charCodeAt(0) - 96) / SHADE_LEVELS;
  if (shade >= "A" && shade <= "Z") return -(shade.charCodeAt(0) - 64) / SHADE_LEVELS;
  return { 0: 0, "+": Infinity, "-": -Infinity }[shade] ?? NaN;
}

function heatColour(level) {
  if (Number.isNaN(level)) return [30, 30, 30];
  if (!Number.isFinite(level)) return [240, 200, 0];
  const weight = Math.abs(level) ** 0.7;
  return (level < 0 ? [33, 102, 172] : [178, 24, 43]).map((full) => 255 + (full - 255) * weight);
}

function rangeOf(level, scale) {
  if (!Number.isFinite(level) || level === 0) return `${level}`;
  const text = (share) => Number((share * scale).toPrecision(2));
  const inner = level - Math.sign(level) / SHADE_LEVELS;
  return Math.abs(level) === 1 ? `${text(inner)} or beyond` : `between ${text(inner)} and ${text(level)}`;
}

function drawHeatMap(canvas) {
  const rows = canvas.dataset.shades.split(" ");
  const [width, height] = [rows[0].length, rows.length];
  if (width === 0) return;
  Object.assign(canvas, { width, height });
  const image = new ImageData(width, height);
  rows.forEach((row, y) => {
    for (let x = 0; x < width; ++x) image.data.set([...heatColour(levelOf(row[x])), 255], 4 * (y * width + x));
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  const zoom = (count) => Math.min(8, Math.max(1, Math.floor(HEAT_MAP_PIXELS / count)));
  Object.assign(canvas.style, { width: `${width * zoom(width)}px`, height: `${height * zoom(height)}px` });
  canvas.onmousemove = (event) => {
    const x = Math.floor((event.offsetX * width) / canvas.clientWidth);
    const y = Math.floor((event.offsetY * height) / canvas.clientHeight);
    canvas.title = `row ${y}, column ${x}: ${rangeOf(levelOf(rows[y]?.[x]), Number(canvas.dataset.scale))}`;
  };
}

document.querySelectorAll("canvas[data-shades]").forEach(drawHeatMap);
