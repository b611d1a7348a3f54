import { readFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { parseSync } from "rolldown/utils";

/** A name in one declaration file. */
interface Name {
  readonly file: string;
  readonly name: string;
}

interface Module {
  /** The names that each declaration uses as types. */
  readonly uses: Map<string, Name[]>;
  /** Names that stand for another: imports, and exports under another name or from another file. */
  readonly aliases: Map<string, Name>;
  readonly exported: string[];
}

// biome-ignore lint/suspicious/noExplicitAny: a syntax tree, of which a few kinds of node are looked at
type Node = any;

/** The package's own types that a public signature names, and that no entry point exports, each with what names it. */
export function unexportedTypes(entries: readonly string[]): string[] {
  const modules = new Map<string, Module>();
  const moduleAt = (file: string): Module => modules.get(file) ?? (modules.set(file, read(file)).get(file) as Module);
  function declarationOf(used: Name): Name | undefined {
    const { uses, aliases } = moduleAt(used.file);
    const alias = aliases.get(used.name);
    return uses.has(used.name) ? used : alias && declarationOf(alias);
  }

  const reached = new Map<string, Name & { readonly path: string }>();
  function reach(used: Name, from?: string): void {
    const found = declarationOf(used);
    const key = found && `${relative(".", found.file)}: ${found.name}`;
    if (key && !reached.has(key)) reached.set(key, { ...found, path: from ? `${from} > ${found.name}` : found.name });
  }
  for (const file of entries.map((entry) => resolve(entry)))
    for (const name of moduleAt(file).exported) reach({ file, name });
  const exportedCount = reached.size;
  for (const { file, name, path } of reached.values())
    for (const used of moduleAt(file).uses.get(name) ?? []) reach(used, path);
  return [...reached].slice(exportedCount).map(([key, { path }]) => `${key} (${path})`);
}

function read(file: string): Module {
  const module: Module = { uses: new Map(), aliases: new Map(), exported: [] };
  for (const statement of parseSync(file, readFileSync(file, "utf8")).program.body as Node[]) {
    const isExport = statement.type === "ExportNamedDeclaration";
    const source = statement.source ? ownFile(file, statement.source.value) : file;
    for (const { imported, local, exported } of statement.specifiers ?? []) {
      const [name, original] = isExport ? [exported.name, local.name] : [local.name, imported?.name];
      if (isExport) module.exported.push(name);
      if (source && (source !== file || name !== original)) module.aliases.set(name, { file: source, name: original });
    }
    const declaration = statement.declaration ?? statement;
    for (const declared of declaration.declarations ?? (declaration.id ? [declaration] : [])) {
      const { name } = declared.id;
      if (isExport) module.exported.push(name);
      module.uses.set(name, [...(module.uses.get(name) ?? []), ...typesIn(declared, file)]);
    }
  }
  return module;
}

function typesIn(node: Node, file: string): Name[] {
  if (typeof node !== "object" || node === null) return [];
  const inner = Object.values(node).flatMap((child) => typesIn(child, file));
  const named =
    node.typeName ?? node.superClass ?? node.qualifier ?? (node.type === "TSInterfaceHeritage" && node.expression);
  const source = node.type === "TSImportType" ? ownFile(file, node.source.value) : file;
  return named?.name && source ? [{ file: source, name: named.name }, ...inner] : inner;
}

function ownFile(importer: string, specifier: string): string | undefined {
  return specifier.startsWith(".")
    ? resolve(dirname(importer), specifier.replace(/\.(c?)[jt]s$/, ".d.$1ts"))
    : undefined;
}
