// Builds and updates the document. Strings only ever become text nodes or attribute values, so no
// name from the cluster can turn into markup.

// h makes an element. The tag may carry classes, as in "p.note". Empty children are skipped.
export function h(tag, ...rest) {
  const [name, ...classes] = tag.split('.');
  const element = document.createElement(name);
  if (classes.length > 0) element.className = classes.join(' ');
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    // The content policy allows styles to be set only through the object model.
    if (key === 'width') element.style.width = value;
    else if (!isEmpty(value)) element.setAttribute(key, value);
  }
  element.append(...rest.flat(Infinity).filter((child) => !isEmpty(child)));
  return element;
}

const isEmpty = (value) => value === null || value === undefined || value === false || value === '';

// show makes a parent hold the content. It keeps the nodes that it can, so that a refresh
// takes away neither the focus nor a selection.
export function show(parent, ...content) {
  const focused = document.activeElement;
  const target = focused.getAttribute('href');
  patchChildren(parent, h('div', content));
  if (target && document.activeElement.getAttribute('href') !== target) {
    // Something has appeared or gone above the link that had the focus.
    const moved = [...parent.querySelectorAll('a:not([tabindex])')].find((a) => a.getAttribute('href') === target);
    (moved ?? parent).focus({ preventScroll: true });
  }
}

function patchChildren(parent, model) {
  const wanted = [...model.childNodes];
  wanted.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!old.isEqualNode(node)) patch(old, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(old, model) {
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = model.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!model.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (name === 'style') old.style.cssText = model.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, model);
}
