// The page reads the same without this, so the controls that need it start hidden.
for (const box of document.querySelectorAll(".commands")) {
  const [button, text] = box.children;
  button.hidden = false;
  button.onclick = async () => {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent + "\n");
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: press Ctrl-C";
    }
  };
}
for (const filter of document.querySelectorAll(".map input")) {
  const map = filter.closest(".map");
  const rest = map.querySelector(".lines");
  const lines = rest?.textContent.split("\n");
  // Laying out thousands of lines takes seconds, and the filter finds any of them.
  const show = wanted => {
    if (!rest) return;
    const found = lines.filter(line => line.toLowerCase().includes(wanted));
    const more = found.length > 300 ? [`... and ${found.length - 300} more, which the search finds`] : [];
    rest.textContent = [...found.slice(0, 300), ...more].join("\n");
    rest.hidden = found.length === 0;
  };
  show("");
  filter.hidden = false;
  filter.oninput = () => {
    const wanted = filter.value.trim().toLowerCase();
    for (const card of map.querySelectorAll(".node")) {
      card.hidden = !(card.dataset.names + " " + card.textContent).toLowerCase().includes(wanted);
    }
    show(wanted);
    map.querySelector("details").open = wanted !== "";
  };
}
