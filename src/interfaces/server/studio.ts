import { type Context, Hono } from "hono";

const FILES = {
  "/": ["index.html", "text/html"],
  "/studio": ["index.html", "text/html"],
  "/studio.js": ["studio.js", "text/javascript"],
  "/studio.css": ["studio.css", "text/css"],
} as const;

/** The page may load and call nothing but this server, and no other site may frame its buttons. */
const POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/** Studio's files hold no data, so they need no token. The page sends one with each call. */
export function studio(): Hono {
  const app = new Hono();
  for (const [path, [file, type]] of Object.entries(FILES)) {
    app.get(path, async (c) => {
      // Under a prefix, the page's relative links need an address that is inside it.
      const last = askedPath(c).split("/").at(-1);
      if (path === "/" && last) return c.redirect(`./${last}/studio`);
      const headers = {
        "content-type": `${type}; charset=utf-8`,
        "content-security-policy": POLICY,
        "x-content-type-options": "nosniff",
      };
      const { default: contents } = await import("./studio-files.cts");
      return new Response(contents[file], { headers });
    });
  }
  return app;
}

/** Express takes its prefix off the URL, and keeps the whole as `originalUrl`. */
function askedPath({ req, env }: Context): string {
  return env?.incoming?.originalUrl?.split("?")[0] ?? req.path;
}
