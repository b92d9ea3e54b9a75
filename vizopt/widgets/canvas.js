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
  const listening = new AbortController();
  const key = (event) => player.element.offsetParent && player.key(event); // not while something else covers it
  const listen = (target) => target.addEventListener("keydown", key, listening);
  const receive = ({ epoch, slides }) => player.receive(epoch, slides);
  const update = () => player.update();
  model.on("change", update);
  model.on("msg:custom", receive);
  el.append(player.element);
  listen(player.element);
  update();

  // The keys also work from the controls around the canvas, once it stands among them.
  const attached = new ResizeObserver(() => {
    const explorer = el.closest(".vz-explorer");
    if (!explorer) return;
    explorer.dataset.lmSuppressShortcuts = "true";
    listen(explorer);
    attached.disconnect();
  });
  attached.observe(player.element);

  return () => {
    model.off("change", update);
    model.off("msg:custom", receive);
    listening.abort();
    attached.disconnect();
    player.close();
  };
}

export default { render };
