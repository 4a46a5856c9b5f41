// The page loads Vue as a global, from trame's copy. The unit tests use the npm package.
globalThis.Vue = await import("vue");
