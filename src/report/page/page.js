"use strict";
// Filtering, sorting and paging of the tables. Text from the report only ever goes into textContent.

const PAGE_ROWS = 100;
const FILTER_DELAY_MS = 150;

class PagedTable {
  constructor(table) {
    this.body = table.tBodies[0];
    this.rows = [...this.body.rows];
    this.matches = () => true;
    this.limit = PAGE_ROWS;
    this.more = document.createElement("button");
    this.more.onclick = () => this.show(this.matches, this.limit + 5 * PAGE_ROWS);
    table.parentElement.after(this.more);
    for (const title of table.tHead.rows[0].cells) title.onclick = () => this.sortBy(title);
  }

  show(matches, limit = PAGE_ROWS) {
    Object.assign(this, { matches, limit });
    const rows = this.rows.filter((row) => matches(`${row.title} ${row.querySelector(".status").textContent}`));
    this.body.replaceChildren(...rows.slice(0, limit));
    this.more.hidden = rows.length <= limit;
    this.more.textContent = `Show more (${limit} of ${rows.length})`;
  }

  sortBy(title) {
    const sign = title.ariaSort === "ascending" ? -1 : 1;
    for (const other of title.parentElement.cells) other.ariaSort = null;
    title.ariaSort = sign > 0 ? "ascending" : "descending";
    const keyOf = (row) => {
      const text = row.cells[title.cellIndex].textContent;
      if (!title.classList.contains("n")) return text;
      return Number.isNaN(parseFloat(text)) ? sign * Infinity : parseFloat(text);
    };
    const keys = new Map(this.rows.map((row) => [row, keyOf(row)]));
    this.rows.sort((a, b) => sign * ((keys.get(a) > keys.get(b)) - (keys.get(a) < keys.get(b))));
    this.show(this.matches);
  }
}

function startPage() {
  const report = JSON.parse(document.getElementById("report").textContent);
  const tables = [...document.querySelectorAll("table")].map((table) => new PagedTable(table));
  const filter = document.getElementById("filter");
  const update = () => {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
    for (const table of tables) table.show(matches);
    drawCharts(report, matches);
  };
  let timer;
  filter.hidden = false;
  filter.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(update, FILTER_DELAY_MS);
  };
  update();
}

startPage();
