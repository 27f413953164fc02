// What is on the screen, kept after the URL's # so that it can be bookmarked.

// A notebook shows the page in a frame that has no URL of its own.
const HAS_URL = location.protocol !== "about:";
let route = readRoute();

function readRoute(hash = location.hash || document.body.dataset.start) {
  return Object.fromEntries(new URLSearchParams(hash.slice(1)));
}

function hashOf(target) {
  return `#${new URLSearchParams(Object.entries(target).filter(([, value]) => value))}`;
}

/** Show another route. With `replace`, the Back button skips the one that is left. */
function go(target, { replace = false } = {}) {
  route = readRoute(hashOf(target));
  const hash = hashOf(route);
  if (HAS_URL) history[replace ? "replaceState" : "pushState"](null, "", hash === "#" ? "#traces" : hash);
  showRoute();
}

/** Change part of the route, such as a filter or the selected span. */
function adjust(changes) {
  go({ ...route, ...changes }, { replace: true });
}

function link(selector, target, ...children) {
  const onclick = (event) => {
    if (HAS_URL && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    go(target);
  };
  return h(selector, { href: hashOf(target), onclick }, children);
}

addEventListener("popstate", () => {
  route = readRoute();
  showRoute();
});
