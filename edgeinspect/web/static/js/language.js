// The page's texts in the browser's language. English is the key, and lang/ has a file for each other language.

export const LANGUAGES = { en: "English", de: "Deutsch", es: "Español", tr: "Türkçe", zh: "中文" };

const baseOf = (tag) => tag.split("-")[0].toLowerCase();
const chosen = new URLSearchParams(location.search).get("lang")?.match(/^[a-z]{2}$/)?.[0];
const wanted = [chosen ?? "", ...navigator.languages].find((tag) => Object.hasOwn(LANGUAGES, baseOf(tag))) ?? "en";
const texts = baseOf(wanted) === "en" ? null : await load(baseOf(wanted));

export const language = texts ? baseOf(wanted) : "en";

// Figures and dates follow the browser's region, also where its language has no translation.
export const locale = chosen ?? navigator.language.split("@")[0];

// Gives the text in the page's language, with each {name} filled in from `values`.
export const t = (english, values = {}) =>
  (texts?.get(english) ?? english).replace(/\{(\w+)\}/g, (slot, name) => values[name] ?? slot);

function translateDocument() {
  document.documentElement.lang = language;
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) walker.currentNode.data = walker.currentNode.data.replace(/\S(.*\S)?/, (text) => t(text));
  for (const name of ["aria-label", "placeholder", "alt"]) {
    for (const element of document.querySelectorAll(`[${name}]`)) element.setAttribute(name, t(element.getAttribute(name)));
  }
}

// Without its file the page still works, in English.
function load(code) {
  return fetch(`${location.origin}/lang/${code}.json`)
    .then((response) => (response.ok ? response.json() : null))
    .then((found) => found && new Map(Object.entries(found)), () => null);
}

translateDocument();
