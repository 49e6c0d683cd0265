/**
 * Keeps one child of `parent` for each item, in order. A child is made once, and drawn again only
 * when its item's `version` changes, so that focus and selected text outlast an update.
 */
export function mirror(parent, make, draw, keyOf = (item) => item) {
  let known = new Map();
  function update(items) {
    const kept = new Map(items.map((item) => [keyOf(item), known.get(keyOf(item))]));
    for (const [key, { node }] of known) if (!kept.has(key)) node.remove();
    let next = parent.firstChild;
    for (const item of items) {
      const shown = kept.get(keyOf(item)) ?? { node: make(item), version: NaN };
      kept.set(keyOf(item), shown);
      if (shown.version !== item.version) draw(shown.node, item);
      shown.version = item.version;
      if (shown.node === next) next = next.nextSibling;
      else parent.insertBefore(shown.node, next);
    }
    known = kept;
  }
  return { update, nodeOf: (key) => known.get(key)?.node };
}
