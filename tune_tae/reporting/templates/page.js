async function renderFigure(figure) {
  const specElement = figure.querySelector("script");
  if (figure.hidden || !specElement) return;
  specElement.remove();
  // `ast` selects Vega's expression interpreter, since the content security policy forbids eval.
  const options = { renderer: "svg", actions: false, ast: true };
  const { view } = await vegaEmbed(figure.querySelector(".plot"), JSON.parse(specElement.textContent), options);
  figure.querySelector(".download").onclick = async () => {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([await view.toSVG()], { type: "image/svg+xml" }));
    link.download = `${figure.querySelector("h3").textContent.replace(/\W+/g, "-").toLowerCase()}.svg`;
    link.click();
  };
}

// Numeric cells sort by value, and empty cells sort last in both directions.
function sortTable(headerCell) {
  const sign = headerCell.ariaSort === "ascending" ? -1 : 1;
  for (const sibling of headerCell.parentNode.children) sibling.ariaSort = null;
  headerCell.ariaSort = sign > 0 ? "ascending" : "descending";
  const body = headerCell.closest("table").tBodies[0];
  const getCellText = (row) => row.cells[headerCell.cellIndex].textContent;
  const parseNumber = (text) => parseFloat(text.replaceAll(",", ""));
  const compareCells = (a, b) => (!a - !b) || sign * (parseNumber(a) - parseNumber(b) || a.localeCompare(b));
  body.append(...[...body.rows].sort((a, b) => compareCells(getCellText(a), getCellText(b))));
}

for (const headerCell of document.querySelectorAll("th")) headerCell.onclick = () => sortTable(headerCell);
for (const selector of document.querySelectorAll(".alternatives select")) {
  selector.onchange = () => {
    selector.closest(".alternatives").querySelectorAll("figure").forEach((figure, index) => {
      figure.hidden = index !== selector.selectedIndex;
      renderFigure(figure);
    });
  };
}
document.querySelectorAll("figure").forEach(renderFigure);
