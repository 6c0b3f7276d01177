// The address after the #: a view's name and its settings, as in #rejects?verdict=scrap&part=12.

export function currentRoute() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { view, settings: Object.fromEntries(new URLSearchParams(query)) };
}

export const queryText = (values) => {
  const given = Object.entries(values).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
};

// Changes some settings of the current view. With `replace`, the browser's Back button skips the old address.
export function navigate(changes, { replace = false } = {}) {
  const { view, settings } = currentRoute();
  const hash = `#${view || "live"}${queryText({ ...settings, ...changes })}`;
  if (replace) location.replace(hash);
  else location.hash = hash;
}
