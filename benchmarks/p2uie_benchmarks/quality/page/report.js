// A slider moves the split between before and after. A timeline's button shows that stretch's pictures.
addEventListener("input", ({ target }) => {
  if (target.type === "range") return target.parentNode.style.setProperty("--split", `${target.value}%`);
  const points = target.closest("section").querySelectorAll(".point");
  points.forEach((point, index) => (point.hidden = index !== Number(target.value)));
});

// Any cell of a timeline presses the button of its column.
addEventListener("click", ({ target }) => {
  if (!target.matches(".timeline td")) return;
  const button = target.closest("table").querySelectorAll("input")[target.cellIndex - 1];
  button.click();
  button.focus();
});
