// The host of a player in a notebook. Its state is the widget's, which canvas.py describes.

function render({ model, el }) {
  const player = new Player({
    get: (name) => model.get(name),
    set(name, value) {
      model.set(name, value);
      model.save_changes();
    },
    fetch: (epoch, positions) => model.send({ do: "fetch", epoch, positions }),
    act: (action) => model.send(action),
  });
  // The keys also work from the controls around the canvas, unless something else covers it.
  const around = () => el.closest(".vz-explorer") ?? player.element;
  const listening = takeKeys((event) => {
    if (!around().contains(event.target) || !player.element.checkVisibility()) return;
    if (event.key === "Enter" && !event.shiftKey && event.target.closest(".vz-search")) {
      model.send({ do: "find_first", text: event.target.value });
    }
    player.key(event);
  });
  const receive = ({ epoch, slides }) => player.receive(epoch, slides);
  const update = () => player.update();
  model.on("change", update);
  model.on("msg:custom", receive);
  el.append(player.element);
  update();

  return () => {
    model.off("change", update);
    model.off("msg:custom", receive);
    listening.abort();
    player.close();
  };
}

export default { render };
