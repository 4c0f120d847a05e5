/* The files of an upload. They arrive in chunks, in any order of files, and wait in a spool. Chunks
 * stay in memory if the upload is small, or if there is no disk for them. */
#pragma once

#include "base/map.h"
#include "formats/span.h"
#include "net/io/message.h"
#include "repository/storage/folder.h"

/* A zeroed one is empty. Not for two threads at once. */
struct uploaded_files {
    struct folder folder;   /* set by uploaded_files_finish */
    uint64_t expected_size; /* of all chunks together; 0 if it is not known */
    struct map by_path;     /* the model's own is "" */
    struct spool spool;

    /* Private. */
    struct arena arena;
    size_t charged; /* to the memory budget, beside the messages themselves */
    struct uploaded_file *newest;
    struct chunk *first_waiting, *last_waiting; /* those still in memory, in order of arrival */
    size_t size, waiting_bytes;
};

/* Takes over `message`, which holds `bytes`. This is quick. */
bool uploaded_files_add(struct uploaded_files *files, const char *path, struct message *message,
                        struct span bytes, struct error *err);

/* Whether enough chunks are waiting for uploaded_files_store to be worth a call. */
bool uploaded_files_need_store(const struct uploaded_files *files);

/* Once that has been true, these may wait for the disk. */

/* Moves the waiting chunks to the spool, as far as it takes them. */
void uploaded_files_store(struct uploaded_files *files);

/* After the last chunk. The folder lasts until the files are freed. */
struct folder *uploaded_files_finish(struct uploaded_files *files);

/* Leaves it zeroed. Blobs of the files stay valid. */
void uploaded_files_free(struct uploaded_files *files);
