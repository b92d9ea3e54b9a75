// Steps through a run. The notebook's canvas and the HTML file differ only in the host that they give it:
//   host.get(name), host.set(name, value)   the state, as in widgets/canvas.py; the host then calls `update`
//   host.fetch(epoch, positions)            asks for slides; the host then calls `receive`
//   host.act(action)                        does what needs Python. Absent without a kernel.
// Position 0 is the summary, and position n is run.steps[n - 1].

const [AHEAD, BEHIND, BATCH, KEPT] = [30, 6, 3, 400];
const VIEWS = { side: "side by side", overlay: "overlay", text: "text" };
const NEEDS_KERNEL = true;
const KEYS = [
  ["← →", "previous, next"],
  ["Shift ← →", "one rewrite; in a short run, one rule"],
  ["PgUp PgDn", "previous, next pass"],
  ["Home End", "summary, last step"],
  ["↑ ↓ Enter", "choose a node or block"],
  ["Backspace", "up from a block", NEEDS_KERNEL],
  ["V", "next view"],
  ["B", "flip the overlay"],
  ["O", "overview", NEEDS_KERNEL],
  ["[ ]", "narrow, widen", NEEDS_KERNEL],
  ["+ − 0", "zoom, fit (or Ctrl+wheel)"],
  ["F", "full window", NEEDS_KERNEL],
  ["Esc", "close the panel"],
];

function keyHelp(hasKernel) {
  const rows = KEYS.filter(([, , needsKernel]) => hasKernel || !needsKernel);
  return h("dl", { class: "vz-keys" }, rows.flatMap(([keys, what]) => [h("dt", {}, keys), h("dd", {}, what)])).outerHTML;
}

class Player {
  constructor(host) {
    this.host = host;
    this.changed = changeDetector();
    this.slides = new Map();
    this.paints = 0;
    this.stage = new Stage((node) => this.pick(node));
    this.timeline = new Timeline((position) => this.go(position));
    this.tabs = new Tabs((title) => host.set("panel", title), (action) => this.act(action));
    this.notice = h("div", { class: "vz-notices", role: "alert" });
    this.caption = h("div", { class: "vz-caption", "aria-live": "polite" });
    this.crumbs = h("div", { class: "vz-crumbs" });
    this.views = segmented("View", VIEWS, (view) => host.set("view", view));
    this.overview = button("overview", "Where this step is in the whole graph (O)", () => this.toggleOverview());
    this.narrow = button("narrow", "Show fewer neighbours ([)", () => this.widen(-1));
    this.wide = button("widen", "Show more neighbours (])", () => this.widen(1));
    this.reach = h("span", { class: "vz-segmented" }, this.narrow, this.wide);
    const zoom = h("span", { class: "vz-segmented" },
      button("−", "Zoom out", () => this.stage.magnify(0.8), { "aria-label": "Zoom out" }),
      button("fit", "Show the whole picture (0)", () => this.stage.frame(true)),
      button("+", "Zoom in (Ctrl+wheel)", () => this.stage.magnify(1.25), { "aria-label": "Zoom in" }));
    this.full = button("full window", "Use the whole window (F)", () => this.toggleFull());
    const bar = h("div", { class: "vz-bar" }, this.tabs.strip, this.overview, this.reach, this.views, zoom, this.full);
    this.story = h("ol", { class: "vz-story", "aria-label": "What changed" });
    this.aside = h("aside", { class: "vz-aside", onclick: ({ target }) => this.clicked(target) });
    this.busy = h("p", { class: "vz-working", role: "status" });
    const scene = h("div", { class: "vz-scene" }, this.stage.element, this.story, this.aside, this.busy);
    this.element = h("div", { class: "vz-player", tabindex: 0, role: "group", "aria-label": "Pictures. The arrow keys step." },
      this.timeline.element, this.notice, this.caption, this.crumbs, scene, bar, this.tabs.panel);
  }

  close() {
    this.stage.close();
  }

  get outline() {
    return this.host.get("outline");
  }

  get position() {
    return clamp(this.host.get("position"), 0, this.outline.steps.length);
  }

  /** The overview or a node's neighbourhood, if Python shows one in place of this position's slide. */
  get detour() {
    const slide = this.host.get("slide");
    return slide?.detour && slide.epoch === this.outline.epoch && slide.position === this.position ? slide : null;
  }

  // What the user does

  go(position) {
    if (this.detour && position === this.position) this.act({ do: "back" });
    const { steps, pictured } = this.outline; // a page may not have a picture of every step
    position = clamp(position, 0, steps.length);
    this.host.set("position", (position && pictured && (pictured.find((p) => p >= position) ?? pictured.at(-1))) || position);
  }

  /** The next position at which a new change, rewrite, rule or pass begins. */
  next(from, direction, stride) {
    const stops = this.outline.stops[stride];
    if (!stops) return from + direction;
    if (direction < 0) return stops.findLast((stop) => stop < from) ?? 0;
    return stops.find((stop) => stop > from) ?? (stride === "change" ? from : this.outline.steps.length);
  }

  move(direction, stride = this.host.get("stride")) {
    this.go(this.next(this.position, direction, stride));
  }

  act(action) {
    if (action.do === "go") this.go(action.position);
    else this.host.act?.(action);
  }

  clicked(target) {
    const action = target.closest("[data-act]")?.dataset.act;
    if (action) this.act(JSON.parse(action));
  }

  pick(node) {
    const { node: name, open, near } = node?.dataset ?? {};
    const { scope, firsts } = this.stage.slide;
    if (!this.host.act) {
      if (Object.hasOwn(firsts ?? {}, open ?? name)) this.go(firsts[open ?? name]);
    } else if (open !== undefined) this.act({ do: "descend", key: open });
    else if (near !== undefined) this.widen(1);
    else this.act({ do: "select", node: name ?? null, scope });
  }

  widen(by) {
    const isWhole = this.stage.pictures.length && !this.stage.all(".stub").length;
    const radius = this.outline.radius ?? (this.detour || isWhole ? 2 : 1);
    if (!this.reach.hidden && !(isWhole && by > 0)) this.act({ do: "radius", radius: Math.max(0, radius + by) });
  }

  /** The stops of the story, if that is what the arrows follow. */
  get storyStops() {
    return this.host.get("stride") === "change" ? this.outline.stops.change : undefined;
  }

  /** As a popover, since JupyterLab confines whatever is merely fixed to its own panel. */
  toggleFull(on = this.full.ariaPressed !== "true") {
    const whole = this.element.closest(".vz-explorer");
    if (!whole) return;
    whole.popover = on ? "manual" : null;
    if (on) whole.showPopover();
    this.full.ariaPressed = on;
    this.element.focus({ preventScroll: true });
  }

  toggleOverview() {
    this.act(this.detour?.detour === "overview" ? { do: "back" } : { do: "overview" });
  }

  /** Call with each keydown. */
  key(event) {
    const action = this.actionFor(event);
    if (!action) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** What a key does, if it is one of ours. A control that has the focus keeps the keys that it needs. */
  actionFor(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest?.("input:not([type=checkbox], [type=range]), select, [contenteditable], [role=slider]")) return;
    if (event.key === "Enter" && (event.shiftKey || event.target.closest?.("button, summary"))) return;
    if (/Up|Down/.test(event.key) && event.target.closest?.(".vz-panel, .vz-text")) return;
    const views = Object.keys(VIEWS);
    const stride = !event.shiftKey ? undefined : this.storyStops ? "rewrite" : "rule";
    return {
      ArrowLeft: () => this.move(-1, stride),
      ArrowRight: () => this.move(1, stride),
      PageUp: () => this.move(-1, "pass"),
      PageDown: () => this.move(1, "pass"),
      Home: () => this.go(0),
      End: () => this.go(Infinity),
      ArrowUp: () => this.walk(-1),
      ArrowDown: () => this.walk(1),
      Enter: () => this.stage.cursor && this.pick(this.stage.cursor),
      Backspace: () => [...this.crumbs.querySelectorAll("nav button")].at(-1)?.click(),
      Escape: () => (this.host.get("panel") ? this.host.set("panel", "") : this.toggleFull(false)),
      f: () => this.toggleFull(),
      v: () => this.host.set("view", views[(views.indexOf(this.host.get("view")) + 1) % views.length]),
      b: () => this.stage.flip?.(),
      o: () => this.toggleOverview(),
      "[": () => this.widen(-1),
      "]": () => this.widen(1),
      "+": () => this.stage.magnify(1.25),
      "=": () => this.stage.magnify(1.25),
      "-": () => this.stage.magnify(0.8),
      0: () => this.stage.frame(true),
    }[event.key];
  }

  walk(direction) {
    this.element.focus({ preventScroll: true }); // so that Enter is not a button's
    this.stage.walk(direction);
  }

  // Slides are fetched ahead, a few at a time, so that stepping never waits for the kernel.

  receive(epoch, slides) {
    if (epoch !== this.outline.epoch) return;
    this.waiting = false;
    for (const slide of slides) if (!this.slides.has(slide.position)) this.slides.set(slide.position, slide);
    for (const position of this.slides.keys()) {
      if (this.slides.size > KEPT && Math.abs(position - this.position) > KEPT / 4) this.slides.delete(position);
    }
    this.update();
  }

  prefetch() {
    const { position, outline } = this;
    const wanted = [position, position + 1, position - 1];
    for (let i = 0, ahead = position; i < AHEAD; i++) {
      wanted.push((ahead = this.next(ahead, 1, this.host.get("stride"))));
      if (i < BEHIND) wanted.push(position - 1 - i);
    }
    wanted.push(this.next(position, 1, "rule"), this.next(position, 1, "pass"), 0, outline.steps.length);
    const missing = [...new Set(wanted)].filter((p) => p >= 0 && p <= outline.steps.length && !this.slides.has(p));
    this.element.dataset.prefetched = !missing.length;
    if (!missing.length || this.waiting || (this.host.get("busy") && missing[0] !== position)) return;
    this.waiting = true;
    this.host.fetch(outline.epoch, missing.slice(0, missing[0] === position ? 1 : BATCH));
  }

  // Drawing

  update() {
    const { host, outline, position, changed, element } = this;
    const [pushed, verdicts, view, busy] = ["slide", "verdicts", "view", "busy"].map((name) => host.get(name));
    const hadFocus = element.contains(document.activeElement);
    if (changed("epoch", outline.epoch)) Object.assign(this, { slides: new Map(), waiting: false });
    if (pushed?.epoch === outline.epoch && !pushed.detour && !this.slides.has(pushed.position)) {
      this.slides.set(pushed.position, pushed);
    }
    if (changed("timeline", outline.epoch, verdicts, this.storyStops)) {
      this.timeline.draw(outline, verdicts, this.storyStops);
    }
    this.timeline.point(position);
    const slide = this.detour ?? this.slides.get(position);
    element.classList.toggle("vz-stale", !slide || Boolean(busy));
    if (changed("notice", outline.error, host.get("notice"))) this.drawNotices();
    if (slide) {
      this.slide = slide;
      this.drawBar(); // first, since it decides how much room the pictures have
      if (changed("caption", slide, verdicts, !position && outline)) this.drawCaption(slide, verdicts[position - 1]);
      if (changed("story", slide, host.get("aside"))) this.drawStory();
      const repaint = changed("stage", slide, view);
      if (repaint) this.stage.show(slide, view);
      if (changed("marks", slide, view, host.get("marks"))) {
        for (const kind of ["selected", "blocker"]) this.stage.mark(kind, host.get("marks")[kind] ?? []);
      }
      if (repaint) Object.assign(element.dataset, { paints: ++this.paints, position, epoch: outline.epoch });
    }
    if (changed("busy", busy)) this.drawBusy(busy);
    if (hadFocus && !element.contains(document.activeElement)) element.focus({ preventScroll: true });
    this.prefetch();
  }

  drawNotices() {
    const { kind, text } = this.host.get("notice");
    fill(this.notice,
      this.outline.error && h("p", { class: "vz-error" }, h("b", {}, "Stopped early. "), this.outline.error),
      text && h("p", { class: `vz-${kind}` }, text));
  }

  drawBusy(busy) {
    const stop = button("stop", "Interrupting the kernel does this too", () => this.act({ do: "stop" }), { class: "vz-link" });
    fill(this.busy, busy ? [h("span", { class: "vz-busy" }, `${busy}…`), " ", stop] : []);
    this.element.dataset.busy = busy;
  }

  drawBar() {
    const { host, outline, position, detour } = this;
    this.views.press(host.get("view"));
    this.full.hidden = !host.act;
    this.views.hidden = !this.slide.captions[1];
    this.overview.hidden = !host.act || !position || outline.small;
    this.overview.setAttribute("aria-pressed", detour?.detour === "overview");
    this.reach.hidden = !host.act || !(detour ? detour.detour === "node" : position);
    const rule = outline.rules[outline.steps[position - 1]];
    const source = rule?.source && { "Rule source": h("pre", { class: "vz-source", tabindex: 0 }, rule.source).outerHTML };
    const costs = !position && { Costs: outline.costs };
    this.tabs.show({ ...host.get("panels"), ...costs, ...source, Keys: keyHelp(host.act) }, host.get("panel"));
  }

  /** Beside the summary: the changes, ranked by their effect. Or beside any overview, what the host has for there. */
  drawStory() {
    const isOverview = this.detour ? this.detour.detour === "overview" : !this.position;
    this.aside.innerHTML = (isOverview && this.host.get("aside")) || "";
    const rows = this.outline.story.map(({ title, effect, position, colour }) =>
      h("li", {}, button([h("span", { class: `vz-dot vz-c${colour}` }, title), h("small", {}, effect)], "Show it",
        () => this.go(position))));
    fill(this.story, rows).hidden = !rows.length || Boolean(this.position || this.detour || this.aside.innerHTML);
  }

  drawCaption(slide, verdict) {
    const { outline, position } = this;
    const isAside = slide.detour && !(position && slide.detour === "overview"); // only an overview is about the step
    fill(this.caption, isAside ? [] : position ? this.stepCaption(slide, verdict) : this.summary(slide));
    const crumbs = slide.crumbs ?? [];
    const up = (title, depth) => [button(title, undefined, () => this.act({ do: "ascend", depth })), " › "];
    const back = position ? `back to ${outline.rules[outline.steps[position - 1]].name}` : "back to the summary";
    const copies = slide.copies?.length && h("select",
      { "aria-label": "Copy", onchange: (event) => this.act({ do: "descend", key: event.target.value }) },
      h("option", { value: "", disabled: true, selected: true }, "show a copy"),
      slide.copies.map(({ key, title }) => h("option", { value: key }, title)));
    fill(this.crumbs,
      h("nav", {}, crumbs.slice(0, -1).flatMap(up), h("b", {}, crumbs.at(-1))), copies,
      button(back, undefined, () => this.act({ do: "back" }), { class: "vz-link" }));
    this.crumbs.hidden = !slide.detour;
  }

  stepCaption({ equation, explanation, site, scope }, verdict) {
    const { outline, position } = this;
    const index = outline.steps[position - 1];
    const rule = outline.rules[index];
    const nth = outline.steps.slice(0, position).filter((each) => each === index).length;
    const recheck = verdict?.kind === "wrong";
    const label = recheck ? "turn this site off and check again" : "turn this site off";
    const turnOff = (text, name) =>
      button(text, name, () => this.act({ do: "toggle", name, on: false, recheck }), { class: "vz-link" });
    const off = this.host.act && rule.switchable &&
      h("span", {}, turnOff(label, site), " · ", turnOff("turn the rule off", rule.name));
    const number = outline.indices?.[position - 1] ?? position - 1;
    const chapter = outline.story[outline.chapters[position - 1]];
    const elsewhere = chapter?.position === position && chapter.elsewhere;
    const stop = outline.stops.change?.indexOf(position) + 1;
    const place = stop ? `change ${stop} of ${outline.stops.change.length}` : rule.count > 1 && `site ${nth} of ${rule.count}`;
    const where = [place, scope.length && `in ${scope.join(" › ")}`];
    const unbroken = explanation.replace(/\[[-\d, ]{1,24}\]/g, (list) => list.replaceAll(" ", "\u00a0"));
    return [
      h("div", { class: "vz-title" },
        h("b", { class: `vz-dot vz-c${rule.colour}`, title: `pass ${rule.pass}` }, rule.name),
        equation && h("code", { class: "vz-equation" }, equation),
        rule.badges && Object.assign(h("span"), { innerHTML: rule.badges }),
        elsewhere && h("span", { class: "vz-elsewhere" }, elsewhere)),
      h("p", { class: "vz-explanation" }, unbroken, " ", h("span", {}, rule.explanation), " ", !recheck && off,
        h("span", { class: "vz-where" }, [...where, `run.steps[${number}]`].filter(Boolean).join(" · "))),
      verdict && h("p", { class: `vz-verdict vz-${verdict.kind}` }, verdict.text, " ", recheck && off),
    ];
  }

  summary({ has_blocks }) {
    const { groups, story, offers = [], findings = [] } = this.outline;
    const hint = `Click ${has_blocks ? "a block to open it, or " : ""}a change to see it. The arrow keys go through the changes.`;
    const advice = this.outline.advice || (story.length && this.host.act && hint);
    const chips = groups.map(({ title, count, position, colour }) =>
      button([title, count > 1 && h("b", {}, ` ×${count.toLocaleString("en")}`)], "Go to the first",
        () => this.go(position), { class: `vz-chip vz-dot vz-c${colour}` }));
    const offered = offers.map(({ name, count }) =>
      button([h("b", {}, "+ "), `${name} would fire${count > 1 ? ` at ${count} sites` : ""}`], "Turn it on",
        () => this.act({ do: "toggle", name, on: true }), { class: "vz-chip vz-offer" }));
    const found = findings.map(({ text, change }) =>
      button(text, `Run with ${change}`, () => this.act({ do: "apply", change }), { class: "vz-chip vz-offer vz-finding" }));
    const css = advice === hint ? "vz-advice vz-hint" : "vz-advice";
    return [advice && h("p", { class: css }, advice), h("div", { class: "vz-chips" }, chips, offered, found)];
  }
}
