import { accessSync, constants, existsSync } from "node:fs";
import { copyFile, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";

/**
 * To read a store that nobody has open, SQLite makes two files beside it. One who may not write to the store cannot, or
 * would leave files that shut its owner out. So they open a copy, which is deleted once it is open.
 */
export async function openToRead<Opened>(file: string, open: (file: string) => Promise<Opened>): Promise<Opened> {
  if (!existsSync(file)) throw new Error("no store is there");
  if (existsSync(`${file}-shm`) || (isWritable(file) && isWritable(dirname(file)))) return open(file);
  const folder = await mkdtemp(join(tmpdir(), "troupe-"));
  try {
    const copy = join(folder, basename(file));
    for (const suffix of ["", "-wal"].filter((each) => existsSync(file + each)))
      await copyFile(file + suffix, copy + suffix, constants.COPYFILE_FICLONE);
    return await open(copy);
  } finally {
    // Windows deletes no file that is open.
    await rm(folder, { recursive: true }).catch(() => {});
  }
}

function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
