// Who is at the page, and for an engineer the list of users.

import { get, post } from "./api.js";
import { confirmed, html, redraw, toast } from "./dom.js";
import { askFor, field } from "./form-dialog.js";
import { t } from "./language.js";

const ROLES = { operator: t("Operator"), engineer: t("Engineer") };

export const usersCard = html("div", { id: "users", class: "card" });

// `refresh` redraws all that depends on the user.
export async function showUsers(me, refresh) {
  const manages = me.role === "engineer" && me.has_config;
  const users = manages ? (await get("users")).users : [];
  const button = (text, act, attributes = {}) => html("button", { onclick: () => act().then(refresh, complain), ...attributes }, text);
  const row = (user) =>
    button([html("span", { class: "clipped" }, user.name), html("small", {}, ROLES[user.role])], () => edit(user), { class: "row" });
  redraw(usersCard, [me, users], () => [
    html("h2", {}, t("Users")),
    html("p", { id: "me" }, me.name ? [html("b", {}, me.name), ` · ${ROLES[me.role]}`] : t("No users yet: whoever is at this device is the engineer.")),
    html(
      "div",
      { class: "toolbar" },
      me.has_users && button(t("Switch user"), logIn),
      me.in_session && html("button", { onclick: () => post("logout").then(() => location.reload(), complain) }, t("Log out")),
      me.named && button(t("Change password"), changeOwnPassword),
      manages && button(t("Add user"), () => add(users.length === 0)),
    ),
    html("div", { class: "rows" }, users.map(row)),
  ]);
}

// A password's hash is slow on purpose, and waits for a core that inspection leaves free.
const send = (path, body) => post(path, body, {}, 120000);

const complain = (error) => toast(error.message, "scrap");

const nameField = () => field(t("Name"), html("input", { name: "name", required: "", maxlength: 40, autocomplete: "username", autocapitalize: "none" }));

const passwordField = (label, name, attributes) => field(label, html("input", { name, type: "password", required: "", maxlength: 200, ...attributes }));

// A mistyped password could lock out the only engineer, so a new one is typed twice.
const newPasswordFields = (attributes = {}) => [
  passwordField(t("New password, 8 characters or more"), "password", { minlength: 8, autocomplete: "new-password", ...attributes }),
  passwordField(t("The same again"), "again", { autocomplete: "new-password", ...attributes }),
];

function checked({ again, ...values }) {
  if (again !== values.password) throw new Error(t("The two passwords differ."));
  return values;
}

const roleField = (roles, chosen) =>
  field(t("Role"), html("select", { name: "role" }, roles.map((value) => html("option", { value, selected: value === chosen }, ROLES[value]))));

const logIn = () =>
  askFor(t("Switch user"), [nameField(), passwordField(t("Password"), "password", { autocomplete: "off" })], t("Log in"), (values) => send("login", values));

const changeOwnPassword = () =>
  askFor(t("Change password"), [passwordField(t("Password"), "old_password", { autocomplete: "off" }), newPasswordFields()], t("Save"), (values) =>
    send("me/password", checked(values)),
  );

const add = (isFirst) =>
  askFor(
    t("Add user"),
    [
      nameField(),
      roleField(isFirst ? ["engineer"] : Object.keys(ROLES)),
      newPasswordFields(),
      isFirst && html("small", {}, t("From now on, everyone needs a login.")),
    ],
    t("Save"),
    (values) => send("users", checked(values)),
  );

function edit({ name, role }) {
  const remove = async ({ target }) => {
    target.closest("dialog").close();
    if (await confirmed(t("Remove the user {name}?", { name }), t("Remove user"))) await post("users/remove", { name }).catch(complain);
  };
  const fields = [
    roleField(Object.keys(ROLES), role),
    html("button", { type: "button", onclick: remove }, t("Remove user")),
    newPasswordFields({ required: false }),
  ];
  return askFor(name, fields, t("Save"), (values) => send("users/change", { name, role: values.role, password: checked(values).password || null }));
}
