// The pictures: side by side under one camera, overlaid, or as a text diff.

const SMALLEST = 0.7; // a picture that needs a smaller zoom to fit opens on its change instead, at READABLE
const READABLE = 0.8;
const LEGIBLE = 1; // the change of a step is never shown smaller, so that its text has 11 pixels
const LARGEST = 1.3;
const CAPTION = 20; // pixels at the top of a pane that its caption covers
const MARKED = ".node.removed, .node.added, .node.changed";

class Stage {
  /** `pick` is called with the <g> of a node, group or stub that the user chose, or with null. */
  constructor(pick) {
    this.pick = pick;
    this.pictures = [];
    this.pointers = new Map(); // the last event of each finger that is down
    this.element = h("div", { class: "vz-stage" });
    this.element.addEventListener("pointerdown", (event) => this.drag(event));
    this.element.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.resizing = new ResizeObserver(() => (this.moved ? this.place() : this.refit()));
    this.resizing.observe(this.element);
  }

  close() {
    this.resizing.disconnect();
    clearTimeout(this.transition);
  }

  show(slide, view) {
    clearTimeout(this.transition);
    Object.assign(this, { slide, view, pictures: [], cursor: null, flip: null });
    const [before, after] = slide.captions;
    const text = !slide.svg || (view === "text" && slide.diff);
    if (text) fill(this.element, this.text(slide));
    else if (!after) fill(this.element, this.pane("after", before));
    else if (view === "overlay" || this.needsOverlay()) fill(this.element, this.overlay(before, after));
    else fill(this.element, this.pane("before", before), this.pane("after", after));
    this.mark("vz-here", slide.here ?? []);
    this.frame();
  }

  refit() {
    const isOverlaid = this.pictures.length === 1 && this.slide.captions[1];
    if (this.view === "side" && this.pictures.length && Boolean(isOverlaid) !== this.needsOverlay()) this.show(this.slide, "side");
    else this.frame();
  }

  /** The zoom at which the slide's subject just fits a pane of this size. */
  subjectFit({ width, height }) {
    const [left, top, right, bottom] = this.slide.focus;
    return Math.min(width / (right - left), height / (bottom - top));
  }

  /** Is there room for the change only once? */
  needsOverlay() {
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!this.slide.is_step || !this.slide.focus || !width) return false;
    const fits = (w, h) => this.subjectFit({ width: w - 2, height: h - 2 - CAPTION }) >= LEGIBLE;
    return !fits(width / 2 - 3, height) && !fits(width, height / 2 - 3) && fits(width, height);
  }

  text({ diff, remark }) {
    const kinds = { "-": "removed", "+": "added", "…": "gap" };
    const lines = diff.map(([sign, line]) => h("div", { class: kinds[sign] }, `${sign} ${line}`));
    return h("div", { class: "vz-text", tabindex: 0 }, remark && h("p", {}, remark), lines);
  }

  pane(side, caption) {
    const pane = h("figure", { class: `vz-pane vz-${side}` });
    pane.innerHTML = this.slide.svg; // the view layer escapes all text from the model
    const picture = pane.querySelector("svg");
    if (side !== "both") {
      picture.classList.add(`show-${side}`);
      picture.querySelectorAll(side === "before" ? ".only-after" : ".only-before").forEach((g) => g.remove());
    }
    this.pictures.push(picture);
    pane.append(h("figcaption", {}, caption));
    return pane;
  }

  overlay(before, after) {
    const sides = segmented("Side", { before, both: "both", after }, (side) => turn(side));
    const pane = this.pane("both", sides);
    const turn = (side) => {
      clearTimeout(this.transition);
      for (const each of ["before", "after"]) this.pictures[0].classList.toggle(`show-${each}`, each === side);
      sides.press(side);
      this.flip = () => turn(side === "before" ? "after" : "before");
    };
    const still = matchMedia("(prefers-reduced-motion: reduce)").matches;
    turn(still ? "both" : "before");
    if (!still) this.transition = setTimeout(() => turn("after"), 550);
    return pane;
  }

  /** Gives a class to exactly the nodes and groups of these names. */
  mark(className, names) {
    for (const node of this.all(".node")) {
      node.classList.toggle(className, names.includes(node.dataset.node ?? node.dataset.open));
    }
  }

  all(selector) {
    return [...this.element.querySelectorAll(selector)];
  }

  // The camera: the point of the picture that is at the middle of each pane, and the zoom.

  get room() {
    const pane = this.pictures[0].parentElement;
    return { width: pane.clientWidth, height: pane.clientHeight - CAPTION };
  }

  /** Where some nodes are, in the picture's own pixels. */
  bounds(nodes) {
    const boxes = nodes.map((node) => {
      const [box, origin] = [node, node.ownerSVGElement].map((each) => each.getBoundingClientRect());
      const [left, top] = [(box.left - origin.left) / this.zoom, (box.top - origin.top) / this.zoom];
      return [left, top, left + box.width / this.zoom, top + box.height / this.zoom];
    });
    return [Math.min, Math.min, Math.max, Math.max].map((end, i) => end(...boxes.map((box) => box[i])));
  }

  /** The zoom at which the whole picture just fits its pane. */
  get fit() {
    const { room, slide } = this;
    return Math.min((room.width - 8) / slide.width, (room.height - 8) / slide.height, LARGEST);
  }

  /** Before goes above after, if only then a wide picture can be read whole. */
  arrange() {
    this.element.classList.remove("vz-stacked");
    const { is_step, focus } = this.slide;
    const isReadable = () => (is_step && focus ? this.subjectFit(this.room) >= LEGIBLE : this.fit >= SMALLEST);
    if (this.pictures.length < 2 || isReadable()) return;
    this.element.classList.add("vz-stacked");
    if (!isReadable()) this.element.classList.remove("vz-stacked");
  }

  frame(whole = false) {
    if (!this.pictures.length || !this.room.width) return;
    this.arrange();
    const { room, slide, fit } = this;
    if (slide.focus && !whole && !this.all(".vz-here").length) return this.frameSubject();
    const zoom = whole || fit >= SMALLEST ? fit : READABLE;
    Object.assign(this, { zoom, x: slide.width / 2, y: slide.height / 2, moved: whole });
    this.place();
    if (zoom === fit) return;
    const [halfWidth, halfHeight] = [room.width / 2 / zoom, room.height / 2 / zoom];
    // Groups hide changes of their own, so among them a marked node is no better a start than the top.
    const wanted = [".node.highlight, .vz-here", ...(this.all(".group").length ? [] : [MARKED]), ".node"];
    const marked = wanted.map((each) => this.all(each)).find((all) => all.length);
    if (!marked) return;
    let [left, top, right, bottom] = this.bounds(marked);
    if (right - left > 2 * halfWidth || bottom - top > 2 * halfHeight) {
      // Too much to show at once. Start as high as still shows something new, and there with the middle node.
      const height = 2 * halfHeight - 60;
      if (top < halfHeight) top = 0; // the inputs are near, and a box that is cut off there looks like a fault
      const added = marked.filter((node) => node.matches(".added")).map((node) => this.bounds([node])[3]);
      if (added.length) top = Math.max(top, Math.min(...added) - height);
      bottom = Math.min(bottom, top + height);
      const boxes = marked.map((node) => this.bounds([node])).filter((box) => box[1] <= bottom && box[3] >= top);
      boxes.sort((a, b) => a[0] - b[0]);
      [left, , right] = boxes[boxes.length >> 1] ?? [left, top, right];
    }
    const within = (middle, half, size) => (size > 2 * half ? clamp(middle, half, size - half) : size / 2);
    this.x = within((left + right) / 2, halfWidth, slide.width);
    this.y = within((top + bottom) / 2, halfHeight, slide.height);
    this.place();
  }

  /** All of the subject, and as much around it as can be read. */
  frameSubject() {
    const { room, slide, fit } = this;
    const [left, top, right, bottom] = slide.focus;
    const most = this.subjectFit(room);
    const zoom = slide.is_step ? Math.max(fit, Math.min(LEGIBLE, most)) : fit >= READABLE ? fit : clamp(most, SMALLEST, 0.9);
    const middle = (low, high, length, size) => {
      const half = length / 2 / zoom;
      if (size <= 2 * half) return size / 2;
      return clamp(clamp(size / 2, Math.min(high, low + 2 * half) - half, low + half), half, size - half);
    };
    const [x, y] = [middle(left, right, room.width, slide.width), middle(top, bottom, room.height, slide.height)];
    Object.assign(this, { zoom, x, y, moved: false });
    this.place();
  }

  place() {
    if (!this.pictures.length) return;
    const { room, zoom, slide } = this;
    const [left, top] = [room.width / 2 - this.x * zoom, CAPTION + room.height / 2 - this.y * zoom];
    for (const picture of this.pictures) picture.style.transform = `translate(${left}px, ${top}px) scale(${zoom})`;
    const inside = left + slide.width * zoom <= room.width && top + slide.height * zoom <= room.height + CAPTION;
    this.element.classList.toggle("vz-cropped", left < 0 || top < 0 || !inside);
  }

  pan(dx, dy) {
    this.x = clamp(this.x - dx / this.zoom, 0, this.slide.width);
    this.y = clamp(this.y - dy / this.zoom, 0, this.slide.height);
    this.moved = true;
    this.place();
  }

  /** The point that is (dx, dy) from the middle of a pane stays where it is. */
  magnify(factor, dx = 0, dy = 0) {
    if (!this.pictures.length) return;
    const old = this.zoom;
    this.zoom = clamp(old * factor, 0.03, 4);
    this.pan(dx * (1 - this.zoom / old), dy * (1 - this.zoom / old));
  }

  wheel(event) {
    const pane = event.target.closest(".vz-pane");
    if (!pane || !(event.ctrlKey || event.metaKey)) return; // a plain wheel scrolls the page
    event.preventDefault();
    const box = pane.getBoundingClientRect();
    const [dx, dy] = [event.clientX - box.left - box.width / 2, event.clientY - box.top - (box.height + CAPTION) / 2];
    this.magnify(Math.exp(-clamp(event.deltaY, -60, 60) / 250), dx, dy);
  }

  drag(down) {
    const pane = down.target.closest(".vz-pane");
    if (!pane || down.button || down.target.closest("button")) return;
    const node = down.target.closest(".node"); // once the pointer is captured, every event targets the pane
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    const { pointers } = this;
    if (down.isPrimary) pointers.clear();
    let isClick = pointers.set(down.pointerId, down).size === 1;
    pane.setPointerCapture(down.pointerId);
    pane.onpointermove = (move) => {
      const last = pointers.get(move.pointerId);
      const other = [...pointers.values()].find((each) => each !== last);
      if (!last || (isClick && distance(move, last) < 4)) return;
      isClick = false;
      if (other) this.magnify(distance(move, other) / Math.max(distance(last, other), 1)); // a pinch
      this.pan((move.clientX - last.clientX) / pointers.size, (move.clientY - last.clientY) / pointers.size);
      pointers.set(move.pointerId, move);
    };
    pane.onpointerup = pane.onpointercancel = (up) => pointers.delete(up.pointerId);
    pane.onclick = ({ target }) => isClick && !target.closest("button") && this.pick(node);
  }

  /** Moves the keyboard's cursor to the next node down or up, and keeps it in sight. */
  walk(direction) {
    const key = (node) => JSON.stringify(node.dataset);
    const nodes = [...new Map(this.all(".node:not(.stub)").map((node) => [key(node), node])).values()];
    if (!nodes.length) return;
    const boxes = new Map(nodes.map((node) => [node, this.bounds([node])]));
    nodes.sort((a, b) => Math.round(boxes.get(a)[1] - boxes.get(b)[1]) || boxes.get(a)[0] - boxes.get(b)[0]);
    this.cursor = nodes[clamp(nodes.indexOf(this.cursor) + direction, 0, nodes.length - 1)];
    for (const node of this.all(".node")) node.classList.toggle("vz-cursor", key(node) === key(this.cursor));
    if (!this.element.classList.contains("vz-cropped")) return;
    const [left, top, right, bottom] = boxes.get(this.cursor);
    this.pan((this.x - (left + right) / 2) * this.zoom, (this.y - (top + bottom) / 2) * this.zoom);
  }
}
