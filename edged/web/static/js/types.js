// The types of rule, as the daemon describes them, and the mask, which is drawn like one.

import { html } from "./dom.js";
import { drawIcon } from "./icons.js";
import { named, state } from "./state.js";

const MASK = {
  title: "Mask",
  about: "Motion here, and whatever stands here, is ignored.",
  icon: "M4 4h16v16H4zM4 12l8-8M4 20L20 4M12 20l8-8",
  shape: "polygon",
  fields: [],
};

/** Undefined for an event that no rule raised. */
export const ruleType = (type) => named(state.site.rule_types, type);

export const drawnTypes = () => ({ ...state.site.rule_types, mask: MASK });

export const drawnType = (type) => ruleType(type) ?? MASK;

export const isLine = (type) => drawnType(type).shape === "line";

/** The attributes that give an element its type's `--colour`. */
export const coloured = (type) => ({
  "data-type": type,
  style: { "--type-colour": ruleType(type)?.colour ?? "var(--mask)" },
});

export const typeIcon = (type) => drawIcon(drawnType(type).icon);

export const typeSymbol = (type) => html("span.symbol", coloured(type), typeIcon(type));

/** The keys that a newly drawn rule starts with. */
export const startingKeys = (type) =>
  Object.fromEntries(
    drawnType(type)
      .fields.filter(({ start }) => start !== null)
      .map(({ key, start }) => [key, start]),
  );
