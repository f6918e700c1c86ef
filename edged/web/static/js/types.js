// The types of rule, as the daemon describes them, and the two areas that are drawn like them.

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

const PRIVACY = {
  ...MASK,
  title: "Privacy",
  about:
    "This is blanked in every picture, and nothing in it is seen. The camera then records no clips.",
  icon: "M3 12s3-6 9-6 9 6 9 6-3 6-9 6-9-6-9-6zM4 4l16 16",
};

/** Undefined for an event that no rule raised. */
export const ruleType = (type) => named(state.site.rule_types, type);

export const drawnTypes = () => ({ ...state.site.rule_types, mask: MASK, privacy: PRIVACY });

export const drawnType = (type) => named(drawnTypes(), type) ?? MASK;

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
