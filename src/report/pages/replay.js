// Animates the optimization paths of each plot that has a slider.
for (const figure of document.querySelectorAll("figure[data-steps]")) {
  const steps = figure.dataset.steps.split("|");
  const slider = figure.querySelector("input");
  const button = figure.querySelector("button");
  let timerId = 0;

  const renderStep = () => {
    figure.querySelector("output").textContent = steps[slider.value];
    for (const path of figure.querySelectorAll(".path")) {
      const dots = [...path.querySelector(".dots").children];
      const visibleDots = dots.slice(0, Number(slider.value) + 1);
      const points = visibleDots.map((dot) => [dot.getAttribute("cx"), dot.getAttribute("cy")]);
      dots.forEach((dot, k) =>
        dot.setAttribute("display", k < visibleDots.length ? "inline" : "none"),
      );
      path.querySelector("polyline").setAttribute("points", points.join(" "));
      path.querySelector(".head").setAttribute("cx", points.at(-1)[0]);
      path.querySelector(".head").setAttribute("cy", points.at(-1)[1]);
    }
  };
  const stopReplay = () => {
    clearInterval(timerId);
    timerId = 0;
    button.textContent = "Play";
  };
  const startReplay = () => {
    if (slider.value === slider.max) slider.value = 0;
    renderStep();
    button.textContent = "Pause";
    // The replay takes 4 seconds, or 600 ms per step if that is shorter.
    timerId = setInterval(() => {
      slider.stepUp();
      renderStep();
      if (slider.value === slider.max) stopReplay();
    }, Math.min(600, 4000 / steps.length));
  };
  slider.addEventListener("input", () => {
    stopReplay();
    renderStep();
  });
  button.addEventListener("click", () => (timerId ? stopReplay() : startReplay()));
}
